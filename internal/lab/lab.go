// Package lab runs real Terraform and the real AWS provider against an emulated
// cloud on loopback. The end-to-end tests, the demo and the benchmark share it.
package lab

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
)

//go:embed launcher.py
var launcher string

// Lab is one moto process, which serves any number of isolated clouds.
type Lab struct {
	Root string // the checkout
	Dir  string // scratch space, removed when the lab ends

	url      string
	moto     *exec.Cmd
	lifeline io.WriteCloser // moto cleans up and exits when this closes, also if we are killed
	clouds   atomic.Int64
	schemas  schemas
}

// Start starts moto and waits until it listens.
func Start() (*Lab, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	l := &Lab{Root: root, schemas: schemas{root: root}}
	if _, err := l.tool("lab", "bin", "moto_server"); err != nil {
		return nil, err
	}
	if l.Dir, err = os.MkdirTemp("", "rotatord-lab-"); err != nil {
		return nil, err
	}
	if err := l.startMoto(); err != nil {
		_ = os.RemoveAll(l.Dir) // The first error is the one to tell.
		return nil, fmt.Errorf("starting moto: %w", err)
	}
	return l, nil
}

func (l *Lab) startMoto() error {
	python, err := l.tool("lab", "bin", "python")
	if err != nil {
		return err
	}
	l.moto = exec.Command(python, "-I", "-c", launcher, l.Dir)
	l.moto.Env = []string{"HOME=" + l.Dir, "AWS_EC2_METADATA_DISABLED=true"}
	l.moto.Stderr = os.Stderr
	// Ctrl-C must not reach it: it is the one who cleans up.
	l.moto.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if l.lifeline, err = l.moto.StdinPipe(); err != nil {
		return err
	}
	stdout, err := l.moto.StdoutPipe()
	if err != nil {
		return err
	}
	if err := l.moto.Start(); err != nil {
		return err
	}
	port, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return fmt.Errorf("it ended before it listened: %w", l.Close())
	}
	l.url = "http://127.0.0.1:" + strings.TrimSpace(port)
	return nil
}

// MotoURL leads past every proxy, to an account that no cloud has.
func (l *Lab) MotoURL() string { return l.url }

// Close ends moto and every process of the lab, and removes the scratch space.
func (l *Lab) Close() error {
	_ = l.lifeline.Close() // Wait reports what went wrong.
	return l.moto.Wait()
}

// BuildRotatord builds the product, and returns the directory that holds it
// and its rotate link.
func (l *Lab) BuildRotatord(ctx context.Context) (string, error) {
	dir := filepath.Join(l.Dir, "bin")
	build := exec.CommandContext(ctx, "go", "build", "-o", filepath.Join(dir, "rotatord"), "./cmd/rotatord")
	build.Dir = l.Root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building rotatord: %w\n%s", err, out)
	}
	return dir, os.Symlink("rotatord", filepath.Join(dir, "rotate"))
}
