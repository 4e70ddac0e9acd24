//go:build live

package e2e

import (
	"testing"

	"github.com/rotatord/rotatord/internal/lab/live"
	"github.com/rotatord/rotatord/internal/service/etcd/etcdtest"
	"github.com/rotatord/rotatord/internal/service/kafka/kafkatest"
	"github.com/rotatord/rotatord/internal/service/mongodb/mongodbtest"
	"github.com/rotatord/rotatord/internal/service/opensearch/opensearchtest"
	"github.com/rotatord/rotatord/internal/service/patroni/patronitest"
)

// liveService is a service, and what rotatord has to do and to show for it.
type liveService struct {
	open      live.Service
	handsOver bool
	prepares  bool // its settings differ while a member is away
}

var etcd = liveService{open: live.ServiceOf(etcdtest.Open), handsOver: true}

func TestLiveEtcd(t *testing.T) { etcd.test(t) }

func TestLiveReplaceEtcd(t *testing.T) { newLiveFleet(t, etcd, "replace").rotatesWhole() }

func TestLiveDayTwoEtcd(t *testing.T) {
	f := newLiveFleet(t, etcd, "surge")
	_ = f.runCase("terminated", (*liveFleet).mendsATerminatedMember) && f.runCase("instance_type", (*liveFleet).rollsAChangeOfType)
}

func TestLivePatroni(t *testing.T) {
	liveService{open: live.ServiceOf(patronitest.Open), handsOver: true}.test(t)
}

func TestLiveMongoDB(t *testing.T) {
	liveService{open: live.ServiceOf(mongodbtest.Open), handsOver: true}.test(t)
}

func TestLiveOpenSearch(t *testing.T) {
	liveService{open: live.ServiceOf(opensearchtest.Open), prepares: true}.test(t)
}

// The brokers are kfake's.
func TestLiveKafka(t *testing.T) { liveService{open: live.ServiceOf(kafkatest.Open)}.test(t) }

// test takes one fleet through every case. Each can run alone, and none after one that has failed.
func (s liveService) test(t *testing.T) {
	f := newLiveFleet(t, s, "surge")
	_ = f.runCase("rotation", (*liveFleet).rotatesWhole) &&
		f.runCase("dead_server", (*liveFleet).stopsNothingWhileAServerIsDead) &&
		f.runCase("sick_image", (*liveFleet).undoesASickImage) &&
		f.runCase("kill", (*liveFleet).restoresSettingsAfterAKill) // last, as it leaves a rotation open
}
