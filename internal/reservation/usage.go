package reservation

import (
	"time"
)

// NodeHours returns how much each user held between two times, from grant to revocation.
func (s *Service) NodeHours(since, until time.Time) (map[string]float64, error) {
	all, err := s.db.Reservations(since)
	hours := map[string]float64{}
	for _, r := range all {
		from, to := r.Granted, r.Revoked
		if to.IsZero() {
			to = time.Now()
		}
		if from.Before(since) {
			from = since
		}
		if !until.IsZero() && to.After(until) {
			to = until
		}
		if !r.Granted.IsZero() && to.After(from) {
			hours[r.Owner] += to.Sub(from).Hours() * float64(len(r.Nodes))
		}
	}
	return hours, err
}
