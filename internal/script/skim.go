package script

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// maxSkimmed is how many words after a program's name are taken for its arguments.
const maxSkimmed = 24

var (
	talk         = regexp.MustCompile(`(?i)^\s*(#|//|rem\b|echo\b|print|puts\b|log|write-)[^;&|]*$|^\s*#|\b(install|which|command -v)\b[^;&|]*$`)
	variable     = regexp.MustCompile(`\$\{?\w+\}?|\{+ *[\w.]* *\}+|%s`)
	token        = regexp.MustCompile(`[\w./=:-]+|[;&|]`)
	rawTest      = regexp.MustCompile(`(?i)PartitionStyle.*\braw\b|FileSystem(Type)?\b.*-(eq|ne)\b`)
	takenApart   = regexp.MustCompile(`(?i)^\s|\b(if|unless|where|where-object)\b|\|\|`)
	mayLeave     = regexp.MustCompile(`(?i)\bif\b.*\b(exit|return)\b|^\s+(sys\.)?(exit|return)\b`)
	blockComment = regexp.MustCompile(`(?s)<#.*?#>`)
	cmdlets      = map[string]formatting{
		"format-volume":   {"Format-Volume", Forced, []string{Hole}},
		"clear-disk":      {"Clear-Disk", Forced, []string{Hole}},
		"initialize-disk": {"Initialize-Disk", Unguarded, []string{Hole}},
	}
)

// skim reads, line by line, a text that is not shell or does not parse. It cannot
// see what controls what, so a format is Forced only if it stands outside any
// block and nothing before it looks at a disk.
func (j *judge) skim(text stream, s state) {
	defer func(line int) { j.line = line }(j.line)
	j.opaque = true
	looked, raw, blocks := false, false, 0
	code := blockComment.ReplaceAllStringFunc(text.text, func(comment string) string { return strings.Repeat("\n", strings.Count(comment, "\n")) })
	for n, line := range strings.Split(code, "\n") {
		if !j.spend(stepWork + 4*parseWork*len(line)) {
			return
		}
		if talk.MatchString(line) {
			continue
		}
		j.line = text.base + n + 1
		raw = raw || rawTest.MatchString(line)
		words := token.FindAllString(variable.ReplaceAllString(line, Hole), -1)
		for i, word := range words {
			name, args := path.Base(word), words[i+1:min(i+maxSkimmed, len(words))]
			if end := slices.IndexFunc(args, func(arg string) bool { return strings.ContainsAny(arg, ";&|") }); end >= 0 {
				args = args[:end]
			}
			j.logsIn = j.logsIn || connects(name)
			f := formattingBy(name, args, false)
			if _, listed := tools[name]; listed && len(f.devices) == 0 && !strings.Contains(strings.Join(args, " "), "/") && len(args) > 0 {
				f = formattingBy(name, append(slices.Clone(args), Hole), false) // the device is a variable of that language
			}
			if c, is := cmdlets[strings.ToLower(name)]; is && !raw {
				f = c
			}
			if len(f.devices) > 0 && (looked || blocks > 0 || takenApart.MatchString(line)) {
				f.risk = Unguarded
			}
			for _, device := range f.devices {
				j.report(f.command, device, f.risk, s)
			}
			// A partition that could be made is new.
			looked = looked || len(f.devices) == 0 && isProbe(name, args) || strings.EqualFold(name, "New-Partition")
		}
		looked = looked || mayLeave.MatchString(line)
		blocks += strings.Count(line, "{") - strings.Count(line, "}")
	}
}
