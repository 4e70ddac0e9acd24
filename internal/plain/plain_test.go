package plain

import "testing"

func TestWhatActsIsSpelledOut(t *testing.T) {
	const text = "é🐘\\\x00\x1b\x7f\u0085\u202e\u2066\u2028\r\n\t"
	const start = `é🐘\\u0000\u001b\u007f\u0085\u202e\u2066\u2028`
	if got, want := Line(text), start+`\r\n\t`; got != want || Line(got) != got {
		t.Errorf("Line gives %q, want %q", got, want)
	}
	if got, want := Lines(text), start+"\n\t"; got != want {
		t.Errorf("Lines gives %q, want %q", got, want)
	}
}
