// Package inventory brings machines from a spreadsheet or a discovery into a site file.
package inventory

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/internal/usertext"
)

// MaxCSVSize is enough for 100,000 nodes.
const MaxCSVSize = 16 << 20

var (
	notWord  = regexp.MustCompile(`[^\pL\pN]+`)
	headings = map[string]*regexp.Regexp{
		"name": regexp.MustCompile(`^(node|host|node_?name|host_?name)$`),
		"mac":  regexp.MustCompile(`^macs?(_address(es)?)?(_?\d+)?$`),
		"ip":   regexp.MustCompile(`^(ip_address|address|ipv4)$`),
		"bmc":  regexp.MustCompile(`^(bmc|ipmi)(_ip)?(_address)?$`),
	}
	required = []string{"name", "mac", "ip", "bmc"}
)

func column(heading string) string {
	name := strings.Trim(notWord.ReplaceAllString(strings.ToLower(heading), "_"), "_")
	for known, spellings := range headings {
		if spellings.MatchString(name) {
			return known
		}
	}
	return name
}

// ReadCSV takes the separator that gives a row with the required headings. Rows above that one are a title.
func ReadCSV(data []byte) ([]api.Machine, error) {
	for _, separator := range ",;\t|" {
		r := csv.NewReader(strings.NewReader(usertext.Decode(data)))
		r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = separator, -1, true, separator != '\t'
		for row, err := r.Read(); err == nil; row, err = r.Read() {
			for i := range row {
				row[i] = column(row[i])
			}
			if !slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(row, name) }) {
				return readRows(r, row)
			}
		}
	}
	return nil, errors.New("no row has the headings name, mac, ip and bmc")
}

func readRows(r *csv.Reader, columns []string) (machines []api.Machine, _ error) {
	for i, name := range columns {
		if name != "" && name != "mac" && slices.Contains(columns[:i], name) {
			return nil, fmt.Errorf("two columns stand for %s", name)
		} else if strings.Contains(name, "password") {
			return nil, fmt.Errorf("the column %s would become a property, which everyone can read; remove it", name)
		}
	}
	for {
		row, err := r.Read()
		if errors.Is(err, io.EOF) && len(machines) == 0 {
			return nil, errors.New("there is no row below the headings")
		} else if errors.Is(err, io.EOF) {
			return machines, nil
		} else if err != nil {
			return nil, err
		} else if strings.TrimSpace(strings.Join(row, "")) == "" {
			continue
		}
		m, err := machineOf(columns, row)
		if line, _ := r.FieldPos(0); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		machines = append(machines, m)
	}
}

func machineOf(columns, row []string) (api.Machine, error) {
	m := api.Machine{Properties: map[string]string{}}
	fields := map[string]*string{"name": &m.Name, "ip": &m.IP, "bmc": &m.BMC, "firmware": &m.Firmware, "arch": &m.Arch}
	for i, cell := range row {
		switch cell = strings.TrimSpace(cell); {
		case cell == "":
		case i >= len(columns) || columns[i] == "":
			return m, fmt.Errorf("%.40q has no heading", cell)
		case columns[i] == "mac":
			m.MACs = append(m.MACs, strings.Fields(strings.NewReplacer(",", " ", ";", " ").Replace(cell))...)
		case fields[columns[i]] != nil:
			*fields[columns[i]] = cell
		default:
			m.Properties[columns[i]] = cell
		}
	}
	m.Firmware = strings.ToLower(m.Firmware)
	if i := slices.Index([]string{m.Name, strings.Join(m.MACs, ""), m.IP, m.BMC}, ""); i >= 0 {
		return m, fmt.Errorf("it has no %s", required[i])
	}
	return m, nil
}

// WriteCSV writes what ReadCSV reads.
func WriteCSV(w io.Writer, machines []api.Machine) error {
	rows := [][]string{{"name", "mac", "ip", "bmc", "firmware", "arch"}}
	for _, m := range machines {
		rows = append(rows, []string{m.Name, strings.Join(m.MACs, " "), m.IP, m.BMC, m.Firmware, m.Arch})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
