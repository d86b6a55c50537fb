package devcluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// java8Homes are the folders that package managers put Java 8 in.
var java8Homes = []string{
	"/usr/lib/jvm/java-8-*",
	"/usr/lib/jvm/java-1.8.0*",
	"/usr/lib/jvm/temurin-8-*",
	"/Library/Java/JavaVirtualMachines/*-8.jdk/Contents/Home",
	"/Library/Java/JavaVirtualMachines/jdk1.8*/Contents/Home",
}

func (r release) findJava(cache string) (string, error) {
	if !r.java8 {
		if home := os.Getenv("JAVA_HOME"); home != "" {
			return javaIn("JAVA_HOME", home)
		}
		java, err := exec.LookPath("java")
		if err != nil {
			return "", errors.New("java was not found: install Java 17 or later " +
				"(Debian: apt-get install default-jdk-headless; macOS: brew install openjdk@17), or set JAVA_HOME")
		}
		return java, nil
	}

	if home := os.Getenv("JAVA8_HOME"); home != "" {
		return javaIn("JAVA8_HOME", home)
	}
	cached := filepath.Join(cache, "java8")
	if java := filepath.Join(cached, "bin", "java"); exists(java) {
		return java, nil
	}
	for _, home := range java8Homes {
		if found, _ := filepath.Glob(filepath.Join(home, "bin", "java")); len(found) > 0 {
			return found[0], nil
		}
	}
	return "", fmt.Errorf("%s needs Java 8, which was not found: set JAVA8_HOME, "+
		"or run: micromamba create -y -p %s -c conda-forge openjdk=8", r, cached)
}

func javaIn(variable, home string) (string, error) {
	java := filepath.Join(home, "bin", "java")
	if !exists(java) {
		return "", fmt.Errorf("%s is %s, which has no bin/java", variable, home)
	}
	return java, nil
}
