package nodeset

import (
	"strings"
	"testing"
)

func TestReadFile(t *testing.T) {
	for name, text := range map[string]string{
		"PBS":           "n2\nn2\nn1\nn1\n",
		"many repeats":  strings.Repeat("n[1,1,1,1,1,2,2,2,2,2]\n", MaxNames/5),
		"comments":      "# job 7\n\n  n1  # first\nn2",
		"Windows":       "\ufeffn1\r\nn2\r\n",
		"bare CR":       "# job 7\rn1\rn2\r",
		"UTF-16":        "\xff\xfen\x001\x00\r\x00\n\x00n\x002\x00",
		"one line":      "n1 n2\n",
		"Open MPI":      "n1 slots=4 max-slots=8\nn2\tslots = 4\n",
		"MPICH":         "n1:4\nn2 4\n",
		"Grid Engine":   "n1 4 all.q@n1 UNDEFINED\nn2 4 all.q@n2 0,0:0,1\n",
		"bare queue":    "n1 4 all.q UNDEFINED\nn2 4 all.q <NULL>\n",
		"set and slots": "n[1-2] slots=4\n",
	} {
		got, err := ReadFile(strings.NewReader(text))
		if err != nil || strings.Join(got, " ") != "n1 n2" {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestReadFileErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "names no nodes",
		"# nothing\n\n":         "names no nodes",
		"n1\r\n\r\nn[4-1]\r\n":  "line 3",
		"n1 4 n2 4\n":           "cannot tell nodes from counts",
		"n1,4\n":                "cannot tell nodes from counts",
		"n1 slots=4 n2 slots=4": "cannot contain '='",
		"NodeName=n1 CPUs=4":    "cannot contain '='",
	} {
		if got, err := ReadFile(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want an error with %q", text, got, err, want)
		}
	}
}
