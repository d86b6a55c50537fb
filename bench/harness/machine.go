package harness

import (
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"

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
		Versions: map[string]string{"Go": runtime.Version(), "Kafka": devcluster.Kafka39},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if name, ok := peerModules[module.Path]; ok {
				m.Versions[name] = module.Version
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
