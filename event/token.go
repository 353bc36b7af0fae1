package event

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Token spells an agent or run name for a NATS subject or an HTTP path.
func Token(name string) string {
	if isPlain(name) {
		return name
	}
	return "=" + base64.RawURLEncoding.EncodeToString([]byte(name))
}

// ParseToken returns the name that a token spells. It refuses every spelling but Token's own,
// so that one run has one subject.
func ParseToken(token string) (string, error) {
	name := token
	if encoded, ok := strings.CutPrefix(token, "="); ok {
		decoded, err := base64.RawURLEncoding.DecodeString(encoded)
		if err != nil {
			return "", fmt.Errorf("token %.64q is not = followed by unpadded base64url", token)
		}
		name = string(decoded)
	}
	if err := checkName(name); err != nil {
		return "", fmt.Errorf("token %.64q: %w", token, err)
	}
	if want := Token(name); want != token {
		return "", fmt.Errorf("token %.64q must be spelled %.64q", token, want)
	}
	return name, nil
}

func isPlain(name string) bool {
	for i := range len(name) {
		c := name[i]
		letter := c|0x20 >= 'a' && c|0x20 <= 'z'
		if !letter && (c < '0' || c > '9') && c != '_' && c != '-' {
			return false
		}
	}
	return name != ""
}

func checkName(name string) error {
	if name == "" || len(name) > MaxNameBytes {
		return fmt.Errorf("a name is 1 to %d bytes, not %d", MaxNameBytes, len(name))
	}
	if !utf8.ValidString(name) {
		return errors.New("a name is UTF-8 text")
	}
	return nil
}
