package contestant

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	// With two connections, the broker prepares one answer while the other is read.
	socketConnections = 2
	socketFetchBytes  = 4 << 20
	socketPartitions  = 32 // in one request
	socketVersion     = 11
)

// ReadSocket fetches the whole topic into reused buffers, and looks only at batch
// headers. It has no group, checks nothing and delivers nothing, so its speed is the
// limit that the broker and the kernel set.
func (j Job) ReadSocket(ctx context.Context, fetching func()) error {
	d, err := j.dialer(fetching)
	if err != nil {
		return err
	}
	readers, ctx := errgroup.WithContext(ctx)
	for first := range min(socketConnections, j.Topic.Partitions) {
		r := socketReader{topic: j.Topic.Name, end: int64(j.Topic.PerPartition)}
		for p := first; p < j.Topic.Partitions; p += socketConnections {
			part := kmsg.NewFetchRequestTopicPartition()
			part.Partition, part.PartitionMaxBytes = int32(p), socketFetchBytes
			r.unread = append(r.unread, part)
		}
		readers.Go(func() (err error) {
			if r.conn, err = d.DialContext(ctx, "tcp", j.brokers()[0]); err != nil {
				return err
			}
			defer r.conn.Close()
			for len(r.unread) > 0 && err == nil {
				err = r.fetch()
			}
			return err
		})
	}
	return readers.Wait()
}

type socketReader struct {
	conn   net.Conn
	topic  string
	end    int64
	unread []kmsg.FetchRequestTopicPartition
	buffer []byte
}

func (r *socketReader) fetch() error {
	asked := r.unread[:min(len(r.unread), socketPartitions)]
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MaxBytes = socketVersion, socketFetchBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic, Partitions: asked}}
	response, err := r.exchange(request)
	if err != nil {
		return err
	}
	for i, part := range response.Topics[0].Partitions {
		if err := kerr.ErrorForCode(part.ErrorCode); err != nil {
			return fmt.Errorf("partition %d: %w", part.Partition, err)
		}
		asked[i].FetchOffset = nextOffset(part.RecordBatches, asked[i].FetchOffset)
	}
	r.unread = slices.DeleteFunc(r.unread, func(p kmsg.FetchRequestTopicPartition) bool { return p.FetchOffset >= r.end })
	return nil
}

func (r *socketReader) exchange(request *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	if _, err := r.conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, request, 0)); err != nil {
		return nil, err
	}
	var header [8]byte // the length and the correlation id
	if _, err := io.ReadFull(r.conn, header[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint32(header[:])) - 4
	r.buffer = slices.Grow(r.buffer[:0], size)[:size]
	if _, err := io.ReadFull(r.conn, r.buffer); err != nil {
		return nil, err
	}
	response := &kmsg.FetchResponse{Version: socketVersion}
	return response, response.ReadFrom(r.buffer)
}

// nextOffset returns the offset after the last whole batch, or from if there is none.
func nextOffset(batches []byte, from int64) int64 {
	const lengthAt, magicAt, lastDeltaAt, prefix = 8, 16, 23, 12
	for len(batches) > magicAt {
		size := prefix + int(binary.BigEndian.Uint32(batches[lengthAt:]))
		if size > len(batches) {
			break
		}
		from = int64(binary.BigEndian.Uint64(batches)) + 1
		if batches[magicAt] == 2 {
			from += int64(binary.BigEndian.Uint32(batches[lastDeltaAt:]))
		}
		batches = batches[size:]
	}
	return from
}
