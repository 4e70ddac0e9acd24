package script

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// cloudConfig follows the modules of cloud-init that can format, in the order in which it runs them.
func (j *judge) cloudConfig(text string, s state) {
	var doc yaml.Node
	if !j.spend(parseWork*len(text)) || yaml.Unmarshal([]byte(text), &doc) != nil || len(doc.Content) == 0 {
		j.skim(stream{text: text}, s)
		return
	}
	root := doc.Content[0]
	j.child(stream{text: j.commandList(field(root, "bootcmd"))}, nil, s)
	for _, file := range field(root, "write_files").Content {
		node := j.field(file, "content")
		content := stream{node.Value, node.Line}
		if j.field(file, "encoding").Value != "" || node.Tag == "!!binary" {
			for plain := j.decode(content.text); plain != "" && j.spend(stepWork+len(plain)); plain = j.decode(plain) {
				content = stream{text: plain}
			}
		}
		j.write(j.field(file, "path").Value, content, isTrue(j.field(file, "append").Value))
	}
	disks := field(root, "disk_setup").Content
	for i := 0; i+1 < len(disks); i += 2 {
		// "remove" asks for no leave to overwrite. A table that is as the layout says is kept even with it.
		layout := j.field(disks[i+1], "layout")
		if layout.Value == "remove" {
			j.setup("disk_setup layout: remove", disks[i].Value, disks[i].Line, Forced, s)
		} else if isTrue(j.field(disks[i+1], "overwrite").Value) && (isTrue(layout.Value) || len(layout.Content) > 0) {
			j.setup("disk_setup overwrite", disks[i].Value, disks[i].Line, Forced, s)
		}
	}
	for _, fs := range field(root, "fs_setup").Content {
		device, overwrite := j.field(fs, "device").Value, j.field(fs, "overwrite").Value
		switch partition := strings.ToLower(j.field(fs, "partition").Value); {
		case isTrue(overwrite):
			j.setup("fs_setup overwrite", device, fs.Line, Forced, s)
		case partition == "none", !known(overwrite): // with none, cloud-init 22.4 formats without looking
			j.setup("fs_setup", device, fs.Line, Unguarded, s)
		}
	}
	j.child(stream{text: j.commandList(field(root, "runcmd"))}, nil, s)
}

func (j *judge) setup(command, device string, line int, risk Risk, s state) {
	if j.line = line; !instanceStore.MatchString(device) {
		j.report(command, cmp.Or(device, Hole), risk, s)
	}
}

// isTrue knows the words of YAML 1.1, which cloud-init reads.
var isTrue = among("true True TRUE yes Yes YES on On ON")

// commandList joins commands into one script as cloud-init does, each on its own line of the document if it can be.
func (j *judge) commandList(list *yaml.Node) string {
	var script strings.Builder
	line := 1
	for _, item := range list.Content {
		item = cmp.Or(item.Alias, item)
		command, at := item.Value, item.Line
		for _, arg := range item.Content {
			if word := cmp.Or(arg.Alias, arg).Value; j.spend(stepWork + len(word)) {
				command += Quote(word) + " "
				j.spend(len(command) / 16)
			}
		}
		if item.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			at++
		}
		command = strings.Repeat("\n", max(at-line, 0)) + strings.TrimSuffix(command, "\n") + "\n"
		if !j.spend(len(command)) {
			break
		}
		script.WriteString(command)
		line += strings.Count(command, "\n")
	}
	return script.String()
}

// field returns an empty node for a key that is missing. Decoding into a struct
// would take quadratic time over the keys, and fail on a hole of the wrong type.
func field(mapping *yaml.Node, key string) *yaml.Node {
	content := cmp.Or(mapping.Alias, mapping).Content
	for i := len(content) - 2; i >= 0; i -= 2 {
		if content[i].Value == key {
			return cmp.Or(content[i+1].Alias, content[i+1])
		}
	}
	return &yaml.Node{}
}

// field pays for the search, as aliases can repeat a large mapping.
func (j *judge) field(mapping *yaml.Node, key string) *yaml.Node {
	if !j.spend(len(cmp.Or(mapping.Alias, mapping).Content)) {
		return &yaml.Node{}
	}
	node := field(mapping, key)
	j.spend(len(node.Value))
	return node
}
