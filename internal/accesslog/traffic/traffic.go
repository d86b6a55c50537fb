// Package traffic generates access-log lines for demonstrations, tests and
// benchmarks, and keeps their true totals.
package traffic

import (
	"bufio"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// Config shapes the traffic. Equal configs give equal lines.
type Config struct {
	Seed          uint64
	Start         time.Time     // default: 1 March 2026, 00:00 UTC
	Rate          float64       // mean requests a second of log time; default 100
	Disorder      time.Duration // each line is up to this much late
	DistinctPaths bool          // no path occurs twice
	Malformed     float64       // share of lines that are cut short
}

// Totals counts the lines generated so far, with the field names of the report.
type Totals struct {
	Requests uint64            `json:"requests"`
	Bytes    uint64            `json:"bytes"`
	Rejected uint64            `json:"rejected"`
	Status   map[string]uint64 `json:"status"`
}

// Generator writes nginx's combined format followed by the request time. The
// site has a daily rhythm, popular pages and a short outage each afternoon.
type Generator struct {
	config  Config
	random  *rand.Rand
	page    *rand.Zipf
	client  *rand.Zipf
	elapsed float64 // seconds since config.Start
	totals  Totals
}

type route struct {
	method, path string
	size         float64 // typical bytes
	latency      float64 // typical seconds
}

var (
	routes = []route{
		{"GET", "/", 14e3, .018}, {"GET", "/assets/app.js", 210e3, .004}, {"GET", "/assets/site.css", 38e3, .003},
		{"GET", "/api/search", 5e3, .085}, {"GET", "/favicon.ico", 1e3, .001}, {"POST", "/api/cart", 600, .045},
		{"GET", "/products", 46e3, .040}, {"POST", "/api/checkout", 900, .220}, {"GET", "/account", 9e3, .030},
		{"HEAD", "/healthz", 0, .001},
	}
	productPage = route{"GET", "/products/", 32e3, .035}
	referers    = []string{"-", "https://shop.example/", "https://shop.example/products", "https://search.example/?q=walking+boots"}
	agents      = []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
		"Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
		"Mozilla/5.0 (compatible; ExampleBot/2.1; +https://search.example/bot)",
	}
)

// New returns a generator.
func New(c Config) *Generator {
	if c.Start.IsZero() {
		c.Start = time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	}
	if c.Rate <= 0 {
		c.Rate = 100
	}
	r := rand.New(rand.NewPCG(c.Seed, 1))
	return &Generator{
		config: c, random: r,
		page: rand.NewZipf(r, 1.3, 2, 5000), client: rand.NewZipf(r, 1.1, 8, 20000),
		totals: Totals{Status: map[string]uint64{}},
	}
}

// Totals returns the running totals. Later lines change its Status map.
func (g *Generator) Totals() Totals { return g.totals }

// WriteLines writes n lines to w.
func (g *Generator) WriteLines(w io.Writer, n int) error {
	out := bufio.NewWriterSize(w, 256<<10)
	for range n {
		if _, err := out.Write(append(g.Append(out.AvailableBuffer()), '\n')); err != nil {
			return err
		}
	}
	return out.Flush()
}

// Append appends the next line to b, without a line ending.
func (g *Generator) Append(b []byte) []byte {
	r := g.random
	hour := math.Mod(g.elapsed/3600, 24)
	g.elapsed += r.ExpFloat64() / (g.config.Rate * (1 - .7*math.Cos((hour-3)*math.Pi/12)))
	at := g.config.Start.Add(time.Duration(g.elapsed*1e9) - time.Duration(r.Float64()*float64(g.config.Disorder)))

	b = append(g.appendClient(b), " - - ["...)
	b = at.AppendFormat(b, "02/Jan/2006:15:04:05 -0700")
	if r.Float64() < g.config.Malformed {
		g.totals.Rejected++
		return b
	}
	b, route := g.appendRequest(append(b, `] "`...))

	outage := hour >= 14 && hour < 14.6
	status := g.status(outage)
	size, latency := uint64(route.size*(.5+r.Float64())), route.latency*math.Exp(r.NormFloat64()*.6)
	if status != "200" {
		size = min(size, 160)
	}
	if outage {
		latency *= 5
	}
	g.totals.Requests++
	g.totals.Bytes += size
	g.totals.Status[status]++

	b = append(append(append(b, `" `...), status...), ' ')
	b = append(strconv.AppendUint(b, size, 10), ` "`...)
	b = append(append(b, referers[r.IntN(len(referers))]...), `" "`...)
	b = append(append(b, agents[r.IntN(len(agents))]...), `" `...)
	return strconv.AppendFloat(b, latency, 'f', 3, 64)
}

// appendClient uses the address ranges reserved for benchmarks and documentation.
func (g *Generator) appendClient(b []byte) []byte {
	n := g.client.Uint64() + 1
	if n%16 == 0 {
		return strconv.AppendUint(append(b, "2001:db8::"...), n, 16)
	}
	n = n * 40503 % (1 << 16) // scatters the busy clients over the range
	b = strconv.AppendUint(append(b, "198.18."...), n>>8, 10)
	return strconv.AppendUint(append(b, '.'), n&255, 10)
}

func (g *Generator) appendRequest(b []byte) ([]byte, route) {
	page, r := g.page.Uint64(), productPage
	if g.config.DistinctPaths {
		page = 1e9 + g.totals.Requests
	}
	if page < uint64(len(routes)) {
		r = routes[page]
	}
	b = append(append(append(b, r.method...), ' '), r.path...)
	switch r.path {
	case productPage.path:
		b = strconv.AppendUint(b, 1000+page, 10)
	case "/api/search":
		b = strconv.AppendUint(append(b, "?q="...), g.random.Uint64N(1e6), 36)
	}
	return append(b, " HTTP/1.1"...), r
}

func (g *Generator) status(outage bool) string {
	switch n := g.random.IntN(1000); {
	case outage && n >= 700:
		return "503"
	case n < 90:
		return "304"
	case n < 110:
		return "301"
	case n < 145:
		return "404"
	case n < 150:
		return "403"
	case n < 153:
		return "500"
	}
	return "200"
}
