package redact

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// secretNames match the end of a name. A bare "token" is left out: it is as often a page's cursor.
var secretNames = []string{
	"password", "passwd", "passphrase", "secret", "apikey", "secretkey", "privatekey", "accesskey",
	"accesstoken", "refreshtoken", "authtoken", "sessiontoken", "apitoken", "authorization", "cookie",
}

var secretShapes = []finder{
	anywhere("-----BEGIN ", `[A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?`),
	word("sk-", `[A-Za-z0-9_-]{20,}`),
	word("sk_", `(?:live|test)_[A-Za-z0-9]{16,}`),
	word("rk_", `(?:live|test)_[A-Za-z0-9]{16,}`),
	word("gh", `[pousr]_[A-Za-z0-9]{30,}`),
	word("github_pat_", `[A-Za-z0-9_]{30,}`),
	word("glpat-", `[A-Za-z0-9_-]{20,}`),
	word("xox", `[abeprs]-[A-Za-z0-9-]{10,}`),
	word("AKIA", `[A-Z0-9]{16}\b`),
	word("ASIA", `[A-Z0-9]{16}\b`),
	word("AIza", `[A-Za-z0-9_-]{35}`),
	word("eyJ", `[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}`),
	word("Bearer ", `([A-Za-z0-9._~+/=-]{16,})`),
	anywhere("://", `[^\s:/@]*:([^\s/@]+)@`),
}

func word(start, rest string) finder     { return shape(start, rest, true) }
func anywhere(start, rest string) finder { return shape(start, rest, false) }

// shape tries its expression only where its literal start occurs. Every event passes through
// here, and an expression that opens with \b would be tried at each byte.
func shape(start, rest string, startsWord bool) finder {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^" + start + rest) })
	return func(text string) (spans []span) {
		for from := 0; ; {
			found := strings.Index(text[from:], start)
			if found < 0 {
				return spans
			}
			at := from + found
			from = at + 1
			if startsWord && !atBoundary(text, at) {
				continue
			}
			if match := compiled().FindStringSubmatchIndex(text[at:]); match != nil {
				spans, from = appendSecret(spans, match, at), at+match[1]
			} else if start == "eyJ" {
				// A later start in the same stretch would fail at the same place, after as long a search.
				from += len(text[from:]) - len(strings.TrimLeftFunc(text[from:], isBase64URL))
			}
		}
	}
}

func bracketed(depth int) string {
	inside := `[^"'\\{}\[\]]|\\.|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'`
	if depth > 1 {
		inside += "|" + bracketed(depth-1)
	}
	return `[{\[](?:` + inside + `)*[}\]]`
}

// assignedValue is quoted, in escaped quotes, in brackets, or a word. Brackets that do not close hide the rest of the line.
var assignedValue = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[ \t]*(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|\\+"((?:[^"\\\n]|\\+[^"\\\n])*)|` +
		`(` + bracketed(4) + `|[{\[].*)|((?i:bearer |basic )?[^\s"'&,;=(){}\[\]][^\s"'&,;(){}\[\]]*))`)
})

// findAssignments finds the values of hidden names in text: JSON inside a string, a header,
// a query or an environment variable. It looks back from each separator for a name.
func (r *Redactor) findAssignments(text string) (spans []span) {
	searched := 0
	for at := 0; at < len(text); at++ {
		if text[at] != ':' && text[at] != '=' {
			continue
		}
		name := strings.TrimRight(text[:at], " \t")
		if strings.HasSuffix(name, `"`) || strings.HasSuffix(name, "'") {
			name = strings.TrimRight(name[:len(name)-1], `\`)
		}
		if !r.endsInHiddenName(name, searched) {
			continue
		}
		if match := assignedValue().FindStringSubmatchIndex(text[at+1:]); match != nil {
			spans = appendSecret(spans, match, at+1)
			at += match[1]
			searched = at + 1
		}
	}
	return spans
}

func (r *Redactor) endsInHiddenName(text string, from int) bool {
	return slices.ContainsFunc(r.suffixes, func(name string) bool { return nameStart(text, name) >= from }) ||
		slices.ContainsFunc(r.fields, func(name string) bool {
			start := nameStart(text, name)
			return start >= from && atBoundary(text, start)
		})
}

// nameStart returns where the name begins that the text ends with, or -1.
func nameStart(text, name string) int {
	at := len(text)
	for i := len(name) - 1; i >= 0; i-- {
		if i < len(name)-1 && at > 0 && (text[at-1] == '_' || text[at-1] == '-') {
			at--
		}
		if at == 0 || lower(text[at-1]) != name[i] {
			return -1
		}
		at--
	}
	return at
}

func (r *Redactor) hidesMember(name string) bool {
	name = comparedName(name)
	return slices.Contains(r.fields, name) ||
		slices.ContainsFunc(r.suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func comparedName(name string) string { return strings.ToLower(separators.Replace(name)) }

func atBoundary(text string, at int) bool {
	return (at > 0 && isWord(text[at-1])) != isWord(text[at])
}

func isWord(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= lower(c) && lower(c) <= 'z'
}

func isBase64URL(r rune) bool { return r == '-' || r < 128 && isWord(byte(r)) }

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
