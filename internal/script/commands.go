package script

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// ordinary programs do not succeed or fail by what is on a disk.
	ordinary = among(`apt apt-get yum dnf zypper apk snap pip pip3 amazon-linux-extras dpkg rpm which type hash systemctl service
		mkdir rmdir rm cp mv ln chmod chown cd sleep sync logger curl wget aws tar unzip useradd groupadd modprobe udevadm partprobe
		swapoff wait trap lvcreate vgcreate vgchange cloud-init scp rsync man sysctl unset`)
	// setups print nothing that a script would test.
	setups     = among("mkdir rm cp mv ln chmod chown cd sleep sync logger trap wait unset")
	isShell    = among("sh bash dash ash ksh zsh")
	foreign    = regexp.MustCompile(`(?i)^(python[\d.]*|perl|ruby|node|pwsh|powershell)(\.exe)?$`)
	connects   = among("ssh scp sftp mssh ansible ansible-playbook")
	remoteCall = regexp.MustCompile(`\bssm (send-command|start-session)\b|\bec2-instance-connect ssh\b`)
	// chooser matches the name of a program that looks for a disk without data.
	chooser = regexp.MustCompile(`(?i)blank|empty|unused|unformatted|ephemeral|instance.?stor`)
	// selects matches a program for awk or the like that chooses lines rather than cuts them.
	selects = regexp.MustCompile(`==|!|~|select|^/|\bif\b`)
	saysYes = regexp.MustCompile(`^(?i:y|yes)\s`)
	verb    = regexp.MustCompile(`%[-\d.]*[sdbq]`)
)

func (j *judge) note(program string) {
	j.opaque = j.opaque || !known(program)
	if known(program) && j.spend(len(j.programs)) && !slices.Contains(j.programs, program) {
		j.programs = append(j.programs, program)
	}
}

// run follows a simple command.
func (j *judge) run(argv []string, s state) outcome {
	defer j.deeper()()
	if len(argv) == 0 || !j.spend(stepWork*len(argv)) {
		return s.split(succeeds)
	}
	name, args := path.Base(argv[0]), argv[1:]
	if f, defined := j.functions[argv[0]]; defined {
		// Within itself, a function's name is the program that it wraps, or a retry that adds nothing.
		delete(j.functions, argv[0])
		defer func() { j.functions[argv[0]] = f }()
		return j.invoke(f, args, s)
	}
	if o, builtin := j.builtin(name, args, s); builtin {
		return o
	}
	j.note(argv[0])
	j.logsIn = j.logsIn || connects(name) || name == "aws" && remoteCall.MatchString(strings.Join(args, " ")) ||
		name == "rsync" && slices.ContainsFunc(operands(args), func(arg string) bool { return strings.Contains(arg, ":") })
	if name == "mdadm" && flag(args, tools[name].needs) != "" {
		// What the array is made of carries the risk.
		j.made[append(operands(args), "")[0]] = true
	}
	if f := formattingBy(name, args, saysYes.MatchString(j.in.text)); len(f.devices) > 0 {
		for _, device := range f.devices {
			j.report(f.command, device, f.risk, s)
		}
		if f.risk == Unguarded && !tools[name].onFiles && j.probeOdds(f.devices) == succeeds {
			return s.split(usually.not())
		}
		return s.split(usually)
	}
	if isProbe(name, args) {
		return s.split(j.probe(name, args))
	}
	if o, wraps := j.wrapper(name, args, s); wraps {
		return o
	}
	if _, written := j.files[name]; written && known(name) {
		return j.runFile(name, args, s)
	}
	return j.utility(name, args, s)
}

func (j *judge) builtin(name string, args []string, s state) (o outcome, ok bool) {
	switch name {
	case "true", ":":
	case "false":
		return s.split(fails), true
	case "[":
		return j.test(args[:max(len(args)-1, 0)], s), true
	case "test":
		return j.test(args, s), true
	case "exit", "return", "break", "continue":
		status := append(slices.Clone(args), s.status)[0]
		j.escape(name, s.split(j.equal(status, "0")))
		return outcome{}, true
	case "set":
		if flag(args, "-e") != "" || option(args, "-o") == "errexit" {
			s = j.set(s, errexit, "on")
		} else if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "+") && strings.Contains(arg, "e") }) {
			s = j.set(s, errexit, "")
		}
	case "shift":
		_, rest, _ := strings.Cut(j.get(s, "@"), apart)
		if !known(j.get(s, "@")) {
			rest = cmp.Or(rest, unknown(Hole, "shifted"))
		}
		s = j.withArguments(s, strings.Split(rest, apart))
	case "read", "mapfile", "readarray":
		for _, variable := range operands(args) {
			s = j.set(s, variable, unknown(kindOf(j.in.text), variable))
		}
		return s.split(either), true
	case "echo":
		text := strings.Join(slices.DeleteFunc(slices.Clone(args), among("-n -e -ne -en")), " ")
		if flag(args, "-e") != "" {
			text = controls.Replace(text)
		}
		j.say(text)
	case "printf":
		if len(args) > 0 {
			rest := args[1:]
			text := verb.ReplaceAllStringFunc(controls.Replace(args[0]), func(string) (arg string) {
				if len(rest) > 0 {
					arg, rest = rest[0], rest[1:]
				}
				return arg
			})
			j.say(text + strings.Join(rest, "\n"))
		}
	case "eval":
		if kind := kindOf(strings.Join(args, "")); kind == seen || kind == loose { // as from blkid -o export
			for variable := range strings.FieldsSeq("TYPE UUID FSTYPE ID_FS_TYPE") {
				s = j.set(s, variable, unknown(kind, variable))
			}
		}
		return j.source(stream{strings.Join(args, " "), j.line - 1}, s), true
	case ".", "source":
		if len(args) > 0 {
			return j.catch("return", func() outcome { return j.source(j.script(args[0]), s) }), true
		}
	default:
		return outcome{}, false
	}
	return s.split(succeeds), true
}

// utility follows text through the programs that carry it to a test or to a shell.
func (j *judge) utility(name string, args []string, s state) outcome {
	words, in := operands(args), j.in
	switch name {
	case "grep", "egrep", "fgrep":
		return s.split(j.grep(args, s))
	case "mount":
		return j.mount(args, s)
	case "umount":
		return j.set(s, mounted, "").split(either)
	case "mountpoint", "findmnt", "df", "ls":
		if name == "ls" && slices.ContainsFunc(words, contentPath.MatchString) {
			return s.split(j.probe(name, args))
		}
		if name != "ls" || len(disks(args)) == 0 {
			return s.split(j.mounts(s))
		}
		j.say(strings.Join(words, " ") + Hole)
	case "touch":
		for _, file := range words {
			s = j.set(s, exists+file, "yes")
		}
	case "cat", "envsubst", "base64", "gunzip", "gzip", "zcat":
		if len(words) > 0 {
			in = j.read(words[0])
		}
		if name != "cat" && name != "envsubst" && known(in.text) {
			in = stream{text: cmp.Or(j.decode(in.text), in.text)}
		}
		j.print(in)
	case "tee":
		for _, file := range words {
			j.write(file, in, flag(args, "-a --append") != "")
		}
		j.print(in)
	case "yes":
		j.say(append(words, "y")[0])
	case "readlink", "realpath":
		j.say(unknown(kindOf(strings.Join(words, "")), strings.ReplaceAll(strings.Join(words, ""), "/", "_")))
	case "truncate", "fallocate", "qemu-img", "dd":
		for _, file := range append(words, option(args, "of")) {
			j.made[file] = file != Hole && !strings.HasPrefix(file, "/dev/")
		}
	case "losetup":
		loop := append(disks(args), "")[0]
		if !strings.HasPrefix(loop, "/dev/") {
			loop = "/dev/loop" + Hole
		}
		j.made[loop] = slices.ContainsFunc(words, func(file string) bool { return j.made[file] })
		j.say(loop)
	case "mktemp":
		j.made["/tmp/"+loose] = true
		j.say("/tmp/" + loose)
	case "id", "whoami", "uname", "date", "seq":
		j.say(loose)
	case "awk", "sed", "cut", "tr", "head", "tail", "sort", "uniq", "wc", "jq":
		out := kindOf(in.text)
		if out == seen && slices.ContainsFunc(words, selects.MatchString) || slices.ContainsFunc(words, instanceStore.MatchString) {
			out = picked
		}
		if in.text == "" && name == "wc" {
			out = "0"
		}
		j.say(out)
	default:
		return j.other(name, args, s)
	}
	return s.split(usually)
}

func (j *judge) other(name string, args []string, s state) outcome {
	if chooser.MatchString(name) || slices.ContainsFunc(args, instanceStore.MatchString) || kindOf(j.in.text) == seen {
		j.say(picked)
	} else if !setups(name) {
		j.say(Hole)
	}
	if _, formats := tools[name]; formats || ordinary(name) {
		return s.split(usually)
	}
	// It may run its arguments, as find, retry and "$ssh" do.
	doubt := s.split(unclear).ok
	for i, arg := range args {
		if _, formats := tools[path.Base(arg)]; formats {
			j.run(args[i:], doubt)
			break
		} else if !known(name) && strings.Contains(arg, " ") {
			j.child(stream{arg, j.line - 1}, nil, doubt)
		}
	}
	if !known(name) && known(j.in.text) {
		j.child(j.in, nil, doubt)
	}
	return s.split(unclear)
}
