package terraform

import (
	"encoding/json"

	"github.com/rotatord/rotatord/internal/guard"
)

func parseLaunch(after, unknown json.RawMessage) (guard.Launch, error) { return guard.Launch{}, nil }
