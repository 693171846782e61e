package swarm

import "time"

// transferTime is what one transfer should take: long against a round trip, short against the whole.
const transferTime = 100 * time.Millisecond

// pace is the running mean of a node's transfers, which sizes the next and tells when one is overdue.
type pace struct {
	time  time.Duration
	bytes int64
}

var firstPace = pace{5 * transferTime, 128 << 10}

func (p *pace) observe(took time.Duration, bytes int64) {
	p.time += (took - p.time) / 8
	p.bytes += (bytes - p.bytes) / 8
}

func (p pace) limit() int64 { return min(p.bytes*int64(transferTime)/int64(p.time+1), maxStored) }

func (p pace) patience(bytes int64) time.Duration {
	return transferTime + 4*p.time*time.Duration(max(bytes, p.bytes))/time.Duration(p.bytes+1)
}

// flight is a transfer under way. Once it is overdue, its chunks may be fetched elsewhere too.
// Its methods, and those of Node that are in this file, need the node's lock, except for land.
type flight struct {
	numbers    []uint
	start, due time.Time
	arrived    bool // and is being written
}

func (f *flight) timely() bool { return f != nil && (f.arrived || time.Now().Before(f.due)) }

func (n *Node) takeOff(b batch) *flight {
	f := &flight{start: time.Now()}
	n.flights[f] = true
	n.load(f, b)
	return f
}

// load says what a flight carries. The server tells that only in its answer.
func (n *Node) load(f *flight, b batch) {
	f.numbers, f.due = append(f.numbers, b.numbers...), f.start.Add(n.pace.patience(b.stored))
	for _, number := range b.numbers {
		n.flying[number] = f
	}
}

func (n *Node) land(f *flight) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.flights, f)
	for _, number := range f.numbers {
		if n.flying[number] == f {
			delete(n.flying, number)
		}
	}
	wake(n.hungry)
}

// idle tells whether nothing can be expected to arrive.
func (n *Node) idle() bool {
	for f := range n.flights {
		if f.timely() {
			return false
		}
	}
	return true
}
