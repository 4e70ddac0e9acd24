package cloud

import "strings"

// script turns shell commands into what Run Command executes.
//
// SSM judges a script by its last command alone. `set -e` would mend that,
// except that it lets `a && b` and `! a` fail unnoticed; under eval they count.
// The subshell keeps two exit codes from the agent, which reboots the instance
// on 194 and takes 168 for success.
func script(env, commands []string) []string {
	lines := []string{"(", "set -e"}
	for _, variable := range env {
		lines = append(lines, "export "+quote(variable))
	}
	for _, command := range commands {
		lines = append(lines, "eval "+quote(command))
	}
	return append(lines,
		")",
		`status=$?`,
		`case $status in 168 | 194) echo "exit status $status" >&2; exit 1 ;; esac`,
		`exit $status`,
	)
}

// quoter also parts braces with an empty string, or SSM would put a parameter's
// value in the place of {{ssm:name}} before the shell sees it.
var quoter = strings.NewReplacer(`'`, `'\''`, `{`, `{''`)

func quote(s string) string { return "'" + quoter.Replace(s) + "'" }
