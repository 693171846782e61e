package environments

// Settings are applied at each deployment, so changing one rebuilds nothing.
type Settings struct {
	KernelParams []string `json:"kernel_params,omitempty"`
	Sysctl       []Sysctl `json:"sysctl,omitempty"` // sorted by key
	MTU          int      `json:"mtu,omitempty"`    // 0 for the site network's
	MPI          string   `json:"mpi,omitempty"`    // a stack, or empty
}

// Sysctl is one kernel variable.
type Sysctl struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Validate applies Evaluate's checks to settings that came from elsewhere, and
// returns the first problem.
func (s Settings) Validate() error {
	for _, param := range s.KernelParams {
		if err := checkKernelParam(param); err != nil {
			return err
		}
	}
	if err := checkKernelParamsLength(s.KernelParams); err != nil {
		return err
	}
	for _, sysctl := range s.Sysctl {
		if err := sysctl.check(); err != nil {
			return err
		}
	}
	if err := checkSysctlKeys(s.Sysctl); err != nil {
		return err
	}
	if s.MTU != 0 {
		if err := checkMTU(s.MTU); err != nil {
			return err
		}
	}
	if s.MPI != "" {
		return checkStack(s.MPI)
	}
	return nil
}
