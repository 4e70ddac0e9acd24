package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rotatord/rotatord/internal/lab"
	"github.com/rotatord/rotatord/internal/lab/live"
	"github.com/rotatord/rotatord/internal/service/etcd/etcdtest"
	"github.com/rotatord/rotatord/internal/service/mongodb/mongodbtest"
	"github.com/rotatord/rotatord/internal/service/opensearch/opensearchtest"
	"github.com/rotatord/rotatord/internal/service/patroni/patronitest"
)

// service is a real one, and the longest that a rotation may keep its client waiting.
type service struct {
	kind   string
	open   live.Service
	atMost time.Duration
}

var services = []service{
	{"etcd", live.ServiceOf(etcdtest.Open), 2 * time.Second},
	{"patroni", live.ServiceOf(patronitest.Open), 10 * time.Second},
	{"mongodb", live.ServiceOf(mongodbtest.Open), 10 * time.Second},
	{"opensearch", live.ServiceOf(opensearchtest.Open), 2 * time.Second},
}

// stall is what a client saw in a rotation, and in as long a time without one.
type stall struct {
	took            time.Duration
	rotation, quiet live.Tally
}

// stalls rotates one service at a time, so that none is noise to another.
func (b *bench) stalls(ctx context.Context) (err error) {
	if !b.runs("stall") {
		return nil
	}
	rows := [][]string{{"Service", "Whole rotation", "Writes acknowledged", "Lost", "Longest stall", "In as long a quiet time"}}
	for _, s := range services {
		if !slices.Contains(b.services, s.kind) || ctx.Err() != nil {
			continue
		}
		got, failed := b.stall(ctx, s)
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("stall: %s: %w", s.kind, failed))
			continue
		}
		rows = append(rows, []string{
			"`" + s.kind + "`", seconds(got.took), fmt.Sprint(got.rotation.Acknowledged), fmt.Sprint(got.rotation.Lost),
			seconds(got.rotation.Stall), seconds(got.quiet.Stall),
		})
		b.targets = append(b.targets,
			target{"Longest write stall, " + s.kind, float64(got.rotation.Stall), float64(s.atMost), func(d float64) string { return seconds(time.Duration(d)) }},
			target{"Acknowledged writes lost, " + s.kind, float64(got.rotation.Lost), 0, number})
	}
	heading("Write stalls")
	fmt.Printf("\nThree members, with `surge`. One client writes every %s, so no stall is shorter.\n", seconds(live.Pace))
	printTable(rows)
	return err
}

func (b *bench) stall(ctx context.Context, s service) (got stall, err error) {
	progress("stall: creating " + s.kind)
	cloud, err := b.lab.NewCloud(lab.Toolchain{})
	if err != nil {
		return got, err
	}
	defer func() { err = errors.Join(err, cloud.Close()) }()
	fleet, err := live.Create(ctx, b.lab, cloud, s.open, "surge")
	if err != nil {
		return got, err
	}
	defer func() { err = errors.Join(err, fleet.Close()) }()
	ami, err := cloud.PublishAMI(ctx, lab.Image{})
	if err != nil {
		return got, err
	}

	progress("stall: rotating " + s.kind)
	got.rotation, err = fleet.UnderWrites(ctx, func() error {
		started := time.Now()
		_, err := rotateNow(ctx, cloud, fleet.Dir, b.rotatord)
		got.took = time.Since(started)
		return err
	})
	if err != nil {
		return got, err
	}
	if _, err := cloud.Rotated(ctx, fleet.Dir, fleet.Created, ami); err != nil {
		return got, err
	}

	progress("stall: leaving " + s.kind + " alone for " + seconds(got.took))
	got.quiet, err = fleet.UnderWrites(ctx, func() error {
		select {
		case <-time.After(got.took):
		case <-ctx.Done():
		}
		return fleet.AwaitWhole(ctx)
	})
	return got, err
}
