package terraform

// ApplyLine returns the plain apply that a person would type. It names the var
// files, since an apply that misses the pins replaces members.
func (r *Runner) ApplyLine() string {
	files, _ := r.varArgs(nil, nil) // only an override can fail
	return r.CommandLine(append([]string{"apply"}, files...)...)
}
