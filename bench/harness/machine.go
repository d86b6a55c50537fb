package harness

import (
	"os"
	"reflect"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/zkconsumer/kafka/internal/devcluster"
)

// Machine is the hardware and software of a run.
type Machine struct {
	CPU      string            `json:"cpu"`
	Cores    int               `json:"cores"`
	MemoryGB int               `json:"memory_gb"`
	System   string            `json:"system"`
	Versions map[string]string `json:"versions"`
}

// Equal reports whether results from both can be compared.
func (m Machine) Equal(other Machine) bool { return reflect.DeepEqual(m, other) }

var peerModules = map[string]string{
	"github.com/twmb/franz-go":      "franz-go",
	"github.com/IBM/sarama":         "sarama",
	"github.com/segmentio/kafka-go": "kafka-go",
}

func thisMachine() Machine {
	kilobytes, _ := strconv.Atoi(procField("/proc/meminfo", `MemTotal:\s*(\d+)`))
	m := Machine{
		CPU:      procField("/proc/cpuinfo", `model name\s*: (.*)`),
		Cores:    runtime.NumCPU(),
		MemoryGB: kilobytes * 1024 / 1e9,
		System:   runtime.GOOS + "/" + runtime.GOARCH,
		Versions: map[string]string{"Go": strings.TrimPrefix(runtime.Version(), "go"), "Kafka": devcluster.Kafka39},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name, ok := peerModules[module.Path]; ok {
				m.Versions[name] = strings.TrimPrefix(module.Version, "v")
			}
		}
	}
	return m
}

// procField returns the first group of a pattern in a file, or "".
func procField(path, pattern string) string {
	text, _ := os.ReadFile(path) // a process that has ended has no fields
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}
