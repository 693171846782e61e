package arch

import (
	"strings"
	"testing"
)

func TestAnOldOpteronCannotRunEnterpriseLinux9(t *testing.T) {
	opteron := OfMachine(strings.Fields("fpu sse sse2 pni cx16 popcnt lahf_lm abm sse4a"))
	nehalem := OfMachine(strings.Fields("fpu sse sse2 pni ssse3 cx16 sse4_1 sse4_2 popcnt lahf_lm"))
	if opteron.Runs(X86v2) || !opteron.Runs(X86) || !nehalem.Runs(X86v2) || nehalem.Runs(X86v3) || X86v4.Runs(Arm) || Arm.Runs(X86) {
		t.Errorf("the Opteron is %s, and Nehalem %s", opteron, nehalem)
	}
}
