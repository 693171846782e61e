package swarm

// cacheSize is how much of what a node received last it keeps for others. Its disk holds only the unpacked form.
const cacheSize = 128 << 20

// cache keeps the latest chunks in a ring.
type cache struct {
	ring   []byte
	end    int           // counts the bytes of the ring that were used, on all rounds
	spans  map[uint]span // counted in the same way
	log    []uint        // of all arrivals
	oldest int           // the first in log that is still held
}

type span struct{ start, size int }

func newCache(ring []byte) cache { return cache{ring: ring, spans: map[uint]span{}} }

func (c *cache) add(number uint, stored []byte) {
	if room := len(c.ring) - c.end%len(c.ring); room < len(stored) {
		c.end += room
	}
	c.spans[number], c.log = span{c.end, len(stored)}, append(c.log, number)
	c.end += copy(c.ring[c.end%len(c.ring):], stored)
	for ; c.spans[c.log[c.oldest]].start < c.end-len(c.ring); c.oldest++ {
		delete(c.spans, c.log[c.oldest])
	}
}

// get returns nil, or bytes that are good until the next add.
func (c *cache) get(number uint) []byte {
	s, ok := c.spans[number]
	if !ok {
		return nil
	}
	return c.ring[s.start%len(c.ring):][:s.size]
}
