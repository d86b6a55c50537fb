package devcluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/IBM/sarama"
)

// The Kafka releases that can be started.
const (
	Kafka08  = "0.8.2.2"
	Kafka010 = "0.10.2.2"
	Kafka11  = "1.1.1"
	Kafka28  = "2.8.1"
	Kafka39  = "3.9.2" // the default, and the last line that uses ZooKeeper
	Kafka4   = "4.3.1" // KRaft: its brokers do not register in the ZooKeeper beside them
)

// The ZooKeeper releases that can replace the one a Kafka release comes with.
const (
	Zookeeper34 = "3.4.13"
	Zookeeper39 = "3.9.6"
)

const copyDependencies = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"

//go:embed poms/*.xml
var poms embed.FS

// release is one set of jars, listed by the pom of the same name.
type release struct {
	product, version string
	java8            bool                // does not run on a current Java
	protocol         sarama.KafkaVersion // Kafka only
}

var releases = []release{
	{"kafka", Kafka08, true, sarama.V0_8_2_2},
	{"kafka", Kafka010, true, sarama.V0_10_2_0},
	{"kafka", Kafka11, true, sarama.V1_1_1_0},
	{"kafka", Kafka28, false, sarama.V2_8_1_0},
	{"kafka", Kafka39, false, sarama.V3_9_0_0},
	{"kafka", Kafka4, false, sarama.V4_0_0_0},
	{product: "zookeeper", version: Zookeeper34, java8: true},
	{product: "zookeeper", version: Zookeeper39},
}

// findRelease accepts a whole version or its leading parts, such as "2.8".
func findRelease(product, version string) (release, error) {
	var known []string
	for _, r := range releases {
		if r.product != product {
			continue
		}
		if strings.HasPrefix(r.version+".", version+".") {
			return r, nil
		}
		known = append(known, r.version)
	}
	return release{}, fmt.Errorf("unknown %s version %q: choose one of %s", product, version, strings.Join(known, ", "))
}

func (r release) String() string { return r.product + "-" + r.version }

func (r release) kraft() bool { return r.protocol.IsAtLeast(sarama.V4_0_0_0) }

// Runtime is what it takes to run a class of one release.
type Runtime struct {
	Java      string // path of the java binary
	Classpath string

	dir string
}

// KafkaRuntime returns the runtime of a Kafka version, such as "1.1", for
// running its tools and clients. The first call downloads the jars.
func KafkaRuntime(ctx context.Context, version string) (Runtime, error) {
	r, err := findRelease("kafka", version)
	if err != nil {
		return Runtime{}, err
	}
	return r.runtime(ctx)
}

// Command returns a command that runs a main class in a small JVM.
func (rt Runtime) Command(ctx context.Context, class string, args ...string) *exec.Cmd {
	all := append(quickStartFlags(), "-Xmx256m", "-cp", rt.Classpath, class)
	return exec.CommandContext(ctx, rt.Java, append(all, args...)...)
}

func quickStartFlags() []string {
	return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:auto"}
}

// CacheDir returns the folder of downloaded jars and test fixtures and, if it was
// installed there, of Java 8.
func CacheDir() (string, error) {
	if dir := os.Getenv("DEVCLUSTER_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder to keep jars in, set DEVCLUSTER_CACHE: %w", err)
	}
	return filepath.Join(dir, "zkconsumer"), nil
}

func (r release) runtime(ctx context.Context) (Runtime, error) {
	pom, err := poms.ReadFile("poms/" + r.String() + ".xml")
	if err != nil {
		return Runtime{}, err
	}
	return r.resolve(ctx, pom)
}

// MavenRuntime returns the runtime of the jars that a pom lists, on the current
// Java. The first call downloads them.
func MavenRuntime(ctx context.Context, name string, pom []byte) (Runtime, error) {
	return release{product: name, version: "jars"}.resolve(ctx, pom)
}

func (r release) resolve(ctx context.Context, pom []byte) (Runtime, error) {
	cache, err := CacheDir()
	if err != nil {
		return Runtime{}, err
	}
	java, err := r.findJava(cache)
	if err != nil {
		return Runtime{}, err
	}
	sum := sha256.Sum256(pom)
	dir := filepath.Join(cache, fmt.Sprintf("%s-%x", r, sum[:4]))
	if !exists(dir) {
		if err := download(ctx, pom, dir); err != nil {
			return Runtime{}, fmt.Errorf("download %s: %w", r, err)
		}
	}
	return Runtime{Java: java, Classpath: filepath.Join(dir, "lib", "*"), dir: dir}, nil
}

// download has Maven fill dir/lib. The folder appears whole or not at all, so
// several processes may download at once.
func download(ctx context.Context, pom []byte, dir string) error {
	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("install Maven (Debian: apt-get install maven; macOS: brew install maven): %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(dir), "download-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	if err := os.WriteFile(filepath.Join(staging, "pom.xml"), pom, 0o644); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, mvn, "--batch-mode", "--quiet", copyDependencies, "-DincludeScope=runtime", "-DoutputDirectory=lib")
	cmd.Dir = staging
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mvn: %w\n%s", err, bytes.TrimSpace(out))
	}
	if err := os.Rename(staging, dir); err != nil && !exists(dir) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
