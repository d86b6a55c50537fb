package devcluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Class-data sharing spares a JVM most of the work of loading classes. A
// server records its classes into its own folder as it ends, and Prepare moves
// the recording to the cache. A JVM ignores an archive that does not suit it.
const (
	recordFlag = "-XX:ArchiveClassesAtExit="
	recording  = "classes.jsa"
)

// Prepare downloads a Kafka version and, where its Java allows, runs it once
// to record what makes later starts quicker. It does nothing the second time.
func Prepare(ctx context.Context, version string) (err error) {
	r, err := findRelease("kafka", version)
	if err != nil {
		return err
	}
	rt, err := r.runtime(ctx)
	if err != nil {
		return err
	}
	if r.java8 || exists(rt.archive(brokerClass)) {
		return nil
	}
	c, err := Start(ctx, Config{Kafka: version, Topics: []Topic{{Name: "warm-up", Partitions: 1}}, recordClasses: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	for _, s := range c.Servers() {
		if err := errors.Join(s.Stop(ctx), s.keepRecording()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) keepRecording() error {
	classes, err := os.ReadFile(filepath.Join(s.dir, recording))
	if errors.Is(err, os.ErrNotExist) {
		return nil // this Java cannot record, which costs only time
	} else if err != nil {
		return err
	}
	staging := fmt.Sprintf("%s.%d", s.archive, os.Getpid())
	if err := os.WriteFile(staging, classes, 0o644); err != nil {
		return err
	}
	return os.Rename(staging, s.archive)
}

func (rt Runtime) archive(mainClass string) string {
	sum := sha256.Sum256([]byte(rt.Java))
	return filepath.Join(rt.dir, fmt.Sprintf("%s-%x.jsa", mainClass[strings.LastIndexByte(mainClass, '.')+1:], sum[:4]))
}

func (c *Cluster) tuningFlags(vm jvm) []string {
	if c.config.Benchmark {
		return []string{"-Xms" + vm.largeHeap, "-Xmx" + vm.largeHeap, "-XX:+UseParallelGC"}
	}
	flags := append(quickStartFlags(), "-Xms64m", "-Xmx"+vm.heap, "-XX:+IgnoreUnrecognizedVMOptions")
	if c.config.recordClasses {
		return append(flags, recordFlag+recording)
	}
	if archive := vm.archive(vm.mainClass); exists(archive) {
		return append(flags, "-XX:SharedArchiveFile="+archive)
	}
	return flags
}
