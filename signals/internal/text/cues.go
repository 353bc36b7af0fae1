package text

import "strings"

// Cues are what a text's words suggest. They only shade a judgement: a text in a language
// that is not listed here is still judged by its news, its status and its pace.
type Cues uint16

// The cues.
const (
	Failure  Cues = 1 << iota // something went wrong
	Nothing                   // nothing was found
	Pending                   // work is under way
	Finished                  // work is over
	Accepted                  // a change was made
	Pause                     // a word for waiting, in whatever sense
	Waits                     // arguments ask for a wait
	Again                     // an invitation to repeat
	Fraction                  // a part of a whole: 40%, 3/8
	Code                      // arguments hold a program or a command, and not prose

	negation
	ordersWait
	failsIfNegated
	namesNoise
	namesHandle
	namesID

	names        = namesNoise | namesHandle | namesID
	internalCues = negation | ordersWait | failsIfNegated | names
)

// Words that any software says. Those of scripts without spaces are two characters long.
var vocabulary = map[Cues]string{
	Failure: `error errors err errcode errno fail fails failed failure failures fatal exception traceback panic invalid denied refused
		rejected forbidden unauthorized unavailable unable cannot timeout timed crashed aborted unrecognized unexpected
		fehler fehlgeschlagen erreur échec erro falha fallo falló errore ошибка сбой خطأ فشل تعذر 错误 錯誤 失败 失敗 异常 无法 超时 エラ 오류 실패`,
	Nothing: `no not none nothing empty kein keine aucun aucune ningún nenhum нет не لا لم 没有 未找 沒有`,
	Pending: `pending running queued waiting processing progress starting building provisioning deploying creating
		loading scheduled still yet ausstehend läuft cours pendiente pendente ожидание выполняется قيد جار جاري 进行 运行 等待 处理 排队 実行 処理`,
	Finished: `done complete completed finished succeeded successful successfully cancelled canceled terminated exited expired killed stopped dead final
		abgeschlossen erledigt fertig fait fatto hecho listo feito pronto готово tamam terminé completado concluído завершено اكتمل 完成 成功 完了`,
	Accepted: `ok success successful successfully saved written wrote edited updated created applied sent stored recorded deleted removed closed
		gespeichert erfolgreich enregistré succès guardado éxito sucesso успешно сохранено بنجاح تم 成功 已保 已更 保存 更新 完了`,
	Pause:    `sleep wait delay pause`,
	Again:    `again retry later`,
	Fraction: `of total percent progress`,

	ordersWait:     `sleep wait`,
	negation:       `no not without 0 zero false null`,
	failsIfNegated: `valid allowed permitted supported authorized recognized defined available exist such parse connect reach resolve`,
	namesHandle:    `ref uid element elem node`,
	namesID:        `id`,
	namesNoise:     `pid nonce time timestamp ts duration elapsed took latency uptime eta ms seconds at`,
}

// cueTable is an open-addressed table, since every phrase with a figure looks a word up.
var cueTable [1024]struct {
	hash uint64
	cues Cues
}

func init() {
	for cues, words := range vocabulary {
		for word := range strings.FieldsSeq(words) {
			var t Text
			t.split([]byte(word))
			hash := t.Words[0].Hash
			if len(t.Words) > 1 {
				hash = Mix(hash, t.Words[1].Hash)
			}
			slot := &cueTable[cueSlot(hash)]
			slot.hash, slot.cues = hash, slot.cues|cues
		}
	}
}

func cueSlot(hash uint64) uint64 {
	i := hash * 0x9e3779b97f4a7c15 >> 54
	for cueTable[i].cues != 0 && cueTable[i].hash != hash {
		i = (i + 1) % uint64(len(cueTable))
	}
	return i
}

func cueOf(hash uint64) Cues { return cueTable[cueSlot(hash)].cues }

// A program says how it went at the start or the end of its output. The middle is content.
const headWords, tailWords = 24, 16

// cuesAtEdges returns the cues of one string.
func cuesAtEdges(words []Word) Cues {
	if len(words) <= headWords+tailWords {
		return cuesIn(words)
	}
	return cuesIn(words[:headWords]) | cuesIn(words[len(words)-tailWords:])
}

func cuesIn(words []Word) (found Cues) {
	var before Cues
	for i, w := range words {
		cues := cueOf(w.Hash)
		if w.Size == 1 && i+1 < len(words) {
			cues = cueOf(Mix(w.Hash, words[i+1].Hash))
		}
		// "0 failed", "no errors" and "error: null" report none.
		if cues&(Failure|Finished) != 0 && (before&negation != 0 || i+1 < len(words) && isNil(words[i+1])) {
			cues &^= Failure | Finished
		}
		if cues&failsIfNegated != 0 && before&Nothing != 0 {
			cues |= Failure
		}
		found, before = found|cues, cues
	}
	return found &^ internalCues
}

func isNil(w Word) bool { return cueOf(w.Hash)&(negation|Nothing) == negation }
