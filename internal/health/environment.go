package health

import (
	"encoding/json"
	"strings"

	"github.com/rotatord/rotatord/internal/rotation/decide"
	"github.com/rotatord/rotatord/internal/slice"
)

// The most bytes that a list may take in a variable.
const (
	// Linux starts no program that has a variable of 128 KiB.
	localRoom = 120 << 10
	// Run Command takes under 100 KB in all, and quoting can make a value four times as long.
	remoteRoom = 16 << 10
)

func roomFor(argv []string) int {
	if len(argv) == 0 {
		return remoteRoom
	}
	return localRoom
}

// environment sets empty values too, so that none is inherited and `set -u` is safe.
func (p *Probes) environment(s decide.Subject, room int) []string {
	return []string{
		"ROTATORD_FLEET=" + p.fleet.Name,
		"ROTATORD_MEMBER=" + s.Member,
		"ROTATORD_INSTANCE_ID=" + s.Instance.ID,
		"ROTATORD_AMI=" + s.Instance.AMI,
		"ROTATORD_PRIVATE_IP=" + s.Instance.PrivateIP,
		"ROTATORD_VOLUME_IDS=" + strings.Join(s.VolumeIDs, " "),
		"ROTATORD_OLD_INSTANCE_ID=" + s.OldInstanceID,
		"ROTATORD_OLD_PRIVATE_IP=" + s.OldPrivateIP,
		"ROTATORD_PEERS=" + peersJSON(s.Peers, room),
	}
}

func (p *Probes) runEnvironment(run decide.Occasion) []string {
	return []string{
		"ROTATORD_FLEET=" + p.fleet.Name,
		"ROTATORD_ROTATION=" + run.Rotation,
		"ROTATORD_AMI=" + run.Target,
		"ROTATORD_OUTCOME=" + string(run.Outcome),
		"ROTATORD_PEERS=" + peersJSON(run.Peers, localRoom),
	}
}

// peersJSON is empty if the peers do not fit, since a part of them would pass for the whole.
func peersJSON(peers []decide.Peer, room int) string {
	if len(peers) == 0 {
		return "[]"
	}
	text, _ := json.Marshal(peers) // strings always encode
	if len(text) > room {
		return ""
	}
	return string(text)
}

// keyLines gives each key one line, even a key that holds a line feed.
func keyLines(keys []string) string {
	return strings.Join(slice.Map(keys, func(key string) string { return strings.ReplaceAll(key, "\n", `\n`) }), "\n")
}
