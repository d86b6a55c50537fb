//go:build !linux

package cluster

import "net"

func setReceiveLowWater(net.Conn, int) bool { return false }
