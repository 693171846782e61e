package server

import (
	"regexp"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/deployer-hpc/deployer/api/fault"
)

type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.HistogramVec
}

var (
	nodesMetric    = prometheus.NewDesc("deployer_nodes", "Nodes in each state.", []string{"state"}, nil)
	reservedMetric = prometheus.NewDesc("deployer_nodes_reserved", "Nodes that a reservation holds.", nil, nil)
)

func (s *Server) newMetrics() metrics {
	m := metrics{prometheus.NewRegistry(), prometheus.NewHistogramVec(
		prometheus.HistogramOpts{Name: "deployer_request_seconds", Help: "API requests."}, []string{"operation", "status"})}
	m.registry.MustRegister(m.requests, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:`)})),
		nodeCollector{s})
	return m
}

type nodeCollector struct{ *Server }

func (nodeCollector) Describe(out chan<- *prometheus.Desc) {
	out <- nodesMetric
	out <- reservedMetric
}

func (s nodeCollector) Collect(out chan<- prometheus.Metric) {
	counts := map[string]float64{}
	for _, status := range s.manager.Status(s.site().Nodes) {
		counts[string(status.State)]++
	}
	for state, count := range counts {
		out <- prometheus.MustNewConstMetric(nodesMetric, prometheus.GaugeValue, count, state)
	}
	out <- prometheus.MustNewConstMetric(reservedMetric, prometheus.GaugeValue, float64(len(s.reservations.Holders())))
}

func (m metrics) observe(operation string, start time.Time, err error) {
	status := "200"
	if err != nil {
		status = strconv.Itoa(int(fault.KindOf(err)))
	}
	m.requests.WithLabelValues(operation, status).Observe(time.Since(start).Seconds())
}

func (s *Server) serveMetrics(*call, *struct{}) (func(huma.Context), error) {
	return func(ctx huma.Context) {
		r, w := humago.Unwrap(ctx)
		promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
	}, nil
}
