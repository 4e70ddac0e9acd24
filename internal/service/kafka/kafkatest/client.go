package kafkatest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/rotatord/rotatord/internal/lab/server"
)

// Write implements server.Cluster, with acks=all. Each attempt looks for the leader anew.
func (c *Cluster) Write(ctx context.Context, at server.Addresses, n int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	client, err := connect(slices.Collect(maps.Values(at)),
		kgo.DisableIdempotentWrite(), kgo.RecordRetries(1), kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	result := make(chan error, 1)
	record := &kgo.Record{Topic: topic, Partition: int32(n % len(at)), Value: []byte(strconv.Itoa(n))}
	client.Produce(ctx, record, func(_ *kgo.Record, err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Read implements server.Cluster. A broker holds the whole log once it is in sync, which Read waits for.
func (c *Cluster) Read(ctx context.Context, address string) ([]int, error) {
	var records int64
	if err := server.Await(ctx, func() (err error) { records, err = c.held(address); return err }); err != nil {
		return nil, err
	}
	client, err := connect([]string{address}, kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var numbers []int
	for int64(len(numbers)) < records {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for _, record := range fetches.Records() {
			n, err := strconv.Atoi(string(record.Value))
			if err != nil {
				return nil, err
			}
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers), nil
}

func (c *Cluster) held(address string) (records int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.ContainsFunc(c.brokers, func(b *broker) bool { return b.address == address && b.replicates() }) {
		return 0, fmt.Errorf("no broker is in sync at %s", address)
	}
	for _, p := range c.fake.PartitionInfos(topic) {
		records += p.HighWatermark
	}
	return records, nil
}

func connect(addresses []string, options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(addresses...), kgo.DisableClientMetrics(), // 9092 is the default.
		kgo.MetadataMinAge(20*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }))...)
}
