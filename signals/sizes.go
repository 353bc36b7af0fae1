package signals

// Lengths of text, in half words: a character of a script without spaces counts one.
const (
	oneWord       = 2
	plentyOfWords = 20 * oneWord

	// Arguments up to shortArgs name a thing or an action, and up to checkArgs can be a look at how something stands.
	// Past longArgs they are content, such as a file.
	shortArgs = 4 * oneWord
	checkArgs = 25 * oneWord
	longArgs  = 80 * oneWord

	// An answer up to bareAnswer says little more than that the call was made. Some tools take wordyAnswer to say that.
	bareAnswer  = 8 * oneWord
	wordyAnswer = 40 * oneWord
	// Past shortResult, the word "error" is more likely content than a failure.
	shortResult = 150 * oneWord
	// A phrase of proseLine in a result of longProse is running prose.
	proseLine  = 7 * oneWord
	longProse  = 100 * oneWord
	hugeAnswer = 1000 * oneWord

	// A message up to shortMessage can be a mere acknowledgement. Text under a sentence has no room to take anything up.
	shortMessage = 30 * oneWord
	sentence     = 6 * oneWord
)

// Likeness of two calls, as the per cent of their words in common.
const (
	related    = 25
	kindred    = 35
	alike      = 70
	nearlySame = 80
)

// Spans of the trail, in steps.
const (
	fewSteps    = 8
	recentSteps = 12
)
