package main

import (
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/bench/standin"
)

// stage is a cloud of the lab whose programs meet the stand-ins, in place of
// moto and Terraform.
type stage struct {
	*lab.Cloud
	world *standin.World
	lab   *lab.Lab
}

// onStage gives a function a stage of its own, and clears it away afterwards.
func (b *bench) onStage(do func(*stage) error) (err error) {
	world, err := standin.New()
	if err != nil {
		return err
	}
	server := httptest.NewServer(world)
	defer server.Close()
	cloud, err := b.lab.NewCloud(lab.Toolchain{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cloud.Close()) }()

	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Symlink(self, filepath.Join(cloud.Dir, standin.Program)); err != nil {
		return err
	}
	prependPath(cloud, cloud.Dir)
	cloud.Env = append(cloud.Env, "AWS_ENDPOINT_URL="+server.URL, standin.URLVariable+"="+server.URL)
	return do(&stage{Cloud: cloud, world: world, lab: b.lab})
}

// addFleet makes a copy of the example with so many members, and returns its directory.
func (s *stage) addFleet(name string, members int) (string, error) {
	dir := filepath.Join(s.Dir, name)
	err := errors.Join(
		s.lab.CopyBareExample(dir, standin.OldAMI),
		// rotatord reads a local state itself, which would hide a start of Terraform.
		lab.WriteFile(filepath.Join(dir, "backend.tf"), "terraform {\n  backend \"s3\" {}\n}\n"),
		lab.WriteFile(filepath.Join(dir, ".terraform", "terraform.tfstate"),
			`{"backend": {"type": "s3", "config": {"bucket": "state", "key": "`+name+`"}}}`),
	)
	s.world.AddFleet(name, members)
	return dir, err
}
