package journal

import "context"

// Preparations is what runs have set up, and have yet to take back. It is kept
// apart from the rotation, which may be cancelled, replaced or lost before that.
type Preparations struct {
	// Settings holds, by cluster, what a service's driver needs to restore it.
	Settings map[string]string `json:"settings,omitempty"`
	// Hook is set from before_rotation until after_rotation has run.
	Hook *OpenHook `json:"hook,omitempty"`
}

// Any reports whether anything has to be taken back.
func (p Preparations) Any() bool { return len(p.Settings) > 0 || p.Hook != nil }

// OpenHook is a before_rotation that awaits its after_rotation.
type OpenHook struct {
	Rotation string `json:"rotation"`
	Target   string `json:"target"`
	// Done says that before_rotation has run to its end, and after_rotation has not begun.
	Done bool `json:"done,omitempty"`
}

func (f *Fleet) preparations() document[Preparations] {
	return document[Preparations]{backend: f.backend, name: f.folder + "/preparations.json"}
}

// Preparations returns what is still to be taken back. A damaged document gives ErrTorn.
func (f *Fleet) Preparations(ctx context.Context) (Preparations, error) {
	return lookUp(ctx, f.preparations(), f.former)
}

// SetPreparations is durable when it returns.
func (f *Fleet) SetPreparations(ctx context.Context, p Preparations) error {
	return f.preparations().set(ctx, p)
}
