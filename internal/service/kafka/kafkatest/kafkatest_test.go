package kafkatest

import (
	"slices"
	"testing"
	"time"

	"github.com/rotatord/rotatord/internal/lab/server"
)

func TestWritesNeedTwoBrokersInSync(t *testing.T) {
	trio, ctx := server.NewTrio(t, Open), t.Context()
	write := func(numbers ...int) {
		t.Helper()
		for _, n := range numbers {
			if err := server.Await(ctx, func() error { return trio.Write(ctx, trio.At, n) }); err != nil {
				t.Fatal(err)
			}
		}
	}
	write(0, 1, 2)
	trio.Servers["a"].Kill()
	write(3, 4, 5)

	trio.Servers["b"].Stop()
	trio.Cluster.(*Cluster).CatchUp = time.Hour
	trio.Start("b")
	if trio.Write(ctx, trio.At, 99) == nil || trio.Whole(ctx, trio.At) == nil {
		t.Error("a broker that has not caught up counts")
	}

	trio.Cluster.(*Cluster).CatchUp = 0
	trio.Move("a")
	trio.Start("a")
	write(6)
	if got, err := trio.Read(ctx, trio.At["a"]); err != nil || !slices.Equal(got, []int{0, 1, 2, 3, 4, 5, 6}) {
		t.Errorf("got %v, %v", got, err)
	}
}
