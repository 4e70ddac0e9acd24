package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/rotatord/rotatord/internal/shell"
)

// Binary is the program that runs a configuration.
type Binary string

// The pinned binaries.
const (
	Terraform Binary = "terraform"
	Tofu      Binary = "tofu"
)

// Provider is a version of the AWS provider.
type Provider string

// The pinned providers. scripts/tools.sh installs them.
const (
	AWS6 Provider = "6.46.0"
	AWS5 Provider = "5.100.0"
)

const platform = runtime.GOOS + "_" + runtime.GOARCH

// Root returns the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the lab runs only inside a checkout of rotatord: found no go.mod above the working directory")
}

// tool returns the path of a file under .tools.
func (l *Lab) tool(path ...string) (string, error) {
	file := filepath.Join(l.Root, ".tools", filepath.Join(path...))
	if _, err := os.Stat(file); err != nil {
		return "", fmt.Errorf("a pinned tool is missing; run `make tools`: %w", err)
	}
	return file, nil
}

// installTools fills dir with bin/ and a provider mirror, and returns a CLI
// configuration that allows no other source of providers.
func (c *Cloud) installTools(dir string, provider Provider) (string, error) {
	l, binary := c.lab, c.Binary
	program, err := l.tool("lab", "bin", string(binary))
	if err != nil {
		return "", err
	}
	prefix, registry := "lab", "registry.terraform.io"
	if provider == AWS5 {
		prefix = "aws5"
	}
	inRegistry := filepath.Join("hashicorp", "aws", string(provider), platform, "terraform-provider-aws_v"+string(provider))
	plugin, err := l.tool(prefix, "plugins", registry, inRegistry)
	if err != nil {
		return "", err
	}
	if binary == Tofu {
		registry = "registry.opentofu.org"
	}
	mirror := filepath.Join(dir, "mirror")
	c.provider, c.providerName = filepath.Join(mirror, registry, inRegistry), registry+"/hashicorp/aws"
	err = errors.Join(
		wrap(filepath.Join(dir, "bin", string(binary)), program, fmt.Sprintf(reattach, shell.Line(c.Dir))),
		wrap(c.provider, plugin, ""),
	)
	return fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror), err
}

// thrift is what Terraform and the provider run with. Unless told otherwise, the
// provider writes a trace of every call, which Terraform parses and then drops.
const thrift = "GOGC=400 GOMEMLIMIT=1GiB GODEBUG=gcstoptheworld=1 " +
	"TF_LOG_PROVIDER_AWS=off TF_LOG_SDK=off TF_LOG_SDK_PROTO=off " +
	"TF_LOG_SDK_FRAMEWORK=off TF_LOG_SDK_MUX=off TF_LOG_SDK_HELPER_SCHEMA=off"

// wrap writes a script that becomes the real program. That saves CPU twice over:
// every Terraform command checksums the provider's package, which is now a few lines
// and not a gigabyte, and thrift applies to them without reaching rotatord.
func wrap(script, program, first string) error {
	return WriteFile(script, "#!/bin/sh\n"+first+thrift+" exec "+shell.Line(program)+" \"$@\"\n")
}
