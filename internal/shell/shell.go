// Package shell writes command lines for a person to paste.
package shell

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"github.com/rotatord/rotatord/internal/plain"
)

// Line joins words so that a shell reads back the same words.
func Line(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

// quote spells out what would not reach the reader as it is: a control
// character, or a backtick, which ends a command within a message.
func quote(word string) string {
	const bare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"
	switch {
	case word != "" && strings.Trim(word, bare) == "":
		return word
	case plain.Line(word) == word && !strings.Contains(word, "`"):
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var spelled strings.Builder
	for _, b := range []byte(word) {
		if strings.IndexByte(bare, b) >= 0 {
			spelled.WriteByte(b)
		} else {
			fmt.Fprintf(&spelled, `\%03o`, b)
		}
	}
	return "$'" + spelled.String() + "'"
}

// Command returns a line that runs a program as this process would, with env's
// NAME=VALUE entries added. Whoever reads a service's messages is another user,
// who lacks its files and credentials, and would leave files that it cannot open.
func Command(env []string, words ...string) string {
	return commandAs(serviceUser(), env, words)
}

func commandAs(user string, env, words []string) string {
	var parts []string
	if user != "" {
		parts = append(parts, Line("sudo", "-H", "-u", user))
		if len(env) > 0 {
			parts = append(parts, "env") // sudo may be set up to refuse variables
		}
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		parts = append(parts, name+"="+Line(value))
	}
	return strings.Join(append(parts, Line(words...)), " ")
}

// serviceUser is empty unless systemd runs this process under an account of its own.
func serviceUser() string {
	if os.Getenv("NOTIFY_SOCKET") == "" || os.Geteuid() == 0 {
		return ""
	}
	id := strconv.Itoa(os.Geteuid())
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return "#" + id
}
