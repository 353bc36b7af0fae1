package text

import "slices"

// A word for waiting often names something else: pause_subscription, get_sleep_data, "flight delay".

// NamesAWait reports whether the text, a tool's name, is like sleep, wait_for_job or browser_wait.
func (t *Text) NamesAWait() bool {
	words := t.Words
	return len(words) == 1 && t.Cues&Pause != 0 ||
		len(words) > 1 && (cueOf(words[0].Hash)|cueOf(words[len(words)-1].Hash))&ordersWait != 0
}

// asksForWait reports whether a value is like "wait" or "sleep 30", or gives a length to a key such as delay_ms.
func asksForWait(words []Word, f field) bool {
	isAmount := func(w Word) bool { return w.Kind != Plain }
	if len(words) == 1 {
		return cueOf(words[0].Hash)&ordersWait != 0 || f.cues&Pause != 0 && isAmount(words[0])
	}
	for i, w := range words {
		if cueOf(w.Hash)&Pause != 0 && slices.ContainsFunc(words[i:min(i+3, len(words))], isAmount) {
			return true
		}
	}
	return false
}
