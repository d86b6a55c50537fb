package record

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zkconsumer/kafka"
)

const saramaFetchVersion = 4

// throughSarama returns the bytes that sarama encodes records to, and what it
// decodes those to. Its codec is private, and reached through its mock broker.
func throughSarama(t *testing.T, records *sarama.Records) (set []byte, decoded []*sarama.Records) {
	t.Helper()
	mock := sarama.NewMockBroker(t, 1)
	defer mock.Close()
	mock.SetHandlerByMap(map[string]sarama.MockResponse{"FetchRequest": sarama.NewMockWrapper(&sarama.FetchResponse{
		Version: saramaFetchVersion,
		Blocks:  map[string]map[int32]*sarama.FetchResponseBlock{"t": {0: {RecordsSet: []*sarama.Records{records}}}},
	})})

	conn, err := net.Dial("tcp", mock.Addr())
	require.NoError(t, err)
	defer conn.Close()
	must(conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, &kmsg.FetchRequest{Version: saramaFetchVersion}, 1)))
	var size int32
	require.NoError(t, binary.Read(conn, binary.BigEndian, &size))
	body := make([]byte, size)
	must(io.ReadFull(conn, body))
	raw := kmsg.FetchResponse{Version: saramaFetchVersion}
	require.NoError(t, raw.ReadFrom(body[4:]))

	config := sarama.NewConfig()
	config.ApiVersionsRequest = false
	broker := sarama.NewBroker(mock.Addr())
	require.NoError(t, broker.Open(config))
	defer broker.Close()
	resp, err := broker.Fetch(&sarama.FetchRequest{Version: saramaFetchVersion})
	require.NoError(t, err)
	return raw.Topics[0].Partitions[0].RecordBatches, resp.GetBlock("t", 0).RecordsSet
}

func saramaSamples() [][2][]byte {
	return [][2][]byte{{nil, nil}, {{}, {}}, {[]byte("key"), []byte("value")}, {nil, []byte(strings.Repeat("long ", 30000))}}
}

func TestFormat2AgreesWithSarama(t *testing.T) {
	for codec := sarama.CompressionNone; codec <= sarama.CompressionZSTD; codec++ {
		t.Run(codec.String(), func(t *testing.T) {
			batch := &sarama.RecordBatch{
				Version: 2, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault,
				FirstOffset: 1 << 40, LastOffsetDelta: 300, FirstTimestamp: time.UnixMilli(1e12),
			}
			for i, sample := range saramaSamples() {
				batch.Records = append(batch.Records, &sarama.Record{
					OffsetDelta: int64(100 * i), TimestampDelta: time.Duration(1-i) * time.Hour, Key: sample[0], Value: sample[1],
					Headers: []*sarama.RecordHeader{{Key: []byte("a"), Value: sample[0]}, {Key: []byte("a"), Value: []byte("b")}}[:i%3],
				})
			}
			set, decoded := throughSarama(t, &sarama.Records{RecordBatch: batch})

			var want []Record
			theirs := decoded[0].RecordBatch
			for _, r := range theirs.Records {
				record := Record{theirs.FirstOffset + r.OffsetDelta, theirs.FirstTimestamp.Add(r.TimestampDelta).UnixMilli(), r.Key, r.Value, nil}
				for _, h := range r.Headers {
					record.Headers = append(record.Headers, kafka.Header{Key: string(h.Key), Value: h.Value})
				}
				want = append(want, record)
			}
			require.Len(t, want, len(batch.Records))
			assert.Equal(t, want, decodeAll(t, newDecoder(set, 0)))
		})
	}
}

func TestFormats0And1AgreeWithSarama(t *testing.T) {
	for format := range int8(2) {
		for codec := sarama.CompressionNone; codec <= sarama.CompressionLZ4; codec++ {
			t.Run(fmt.Sprint(format, codec), func(t *testing.T) {
				messages := new(sarama.MessageSet)
				for i, sample := range saramaSamples() {
					messages.Messages = append(messages.Messages, &sarama.MessageBlock{
						Offset: int64(i), Msg: &sarama.Message{Version: format, Key: sample[0], Value: sample[1], Timestamp: time.UnixMilli(1e12)},
					})
				}
				set, decoded := throughSarama(t, &sarama.Records{MsgSet: messages})
				if codec != sarama.CompressionNone {
					wrapper := &sarama.Message{Version: format, Codec: codec, CompressionLevel: sarama.CompressionLevelDefault, Value: set}
					set, decoded = throughSarama(t, &sarama.Records{MsgSet: &sarama.MessageSet{
						Messages: []*sarama.MessageBlock{{Offset: int64(len(messages.Messages) - 1), Msg: wrapper}},
					}})
				}

				var want []Record
				for _, outer := range decoded[0].MsgSet.Messages {
					for _, m := range outer.Messages() {
						record := Record{m.Offset, NoTimestamp, m.Msg.Key, m.Msg.Value, nil}
						if format == 1 {
							record.Timestamp = m.Msg.Timestamp.UnixMilli()
						}
						want = append(want, record)
					}
				}
				require.Len(t, want, len(messages.Messages))
				assert.Equal(t, want, decodeAll(t, newDecoder(set, 0)))
			})
		}
	}
}
