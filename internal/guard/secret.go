package guard

import "unique"

// Secret is text that may hold a password. Printing it shows nothing of it.
type Secret struct{ text unique.Handle[string] }

// Conceal keeps a text, once for all the members that share it.
func Conceal(text string) Secret {
	if text == "" {
		return Secret{}
	}
	return Secret{unique.Make(text)}
}

// Reveal returns the text.
func (s Secret) Reveal() string {
	if s == (Secret{}) {
		return ""
	}
	return s.text.Value()
}

// Equal reports whether both hold the same text.
func (s Secret) Equal(other Secret) bool { return s == other }
