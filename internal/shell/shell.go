// Package shell writes command lines for a person to paste.
package shell

import (
	"os"
	"os/user"
	"strconv"
	"strings"
)

// Line joins words so that a POSIX shell reads back the same words.
func Line(words ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"
	quoted := make([]string, len(words))
	for i, word := range words {
		if word == "" || strings.Trim(word, plain) != "" {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		quoted[i] = word
	}
	return strings.Join(quoted, " ")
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
