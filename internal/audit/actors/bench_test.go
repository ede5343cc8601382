package actors

import (
	"bufio"
	"fmt"
	"io"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/internal/test/testenv"
)

// BenchmarkImport imports one JSON array of AKS records, of 2 KB each. Every tenth is a write to a recorded namespace.
func BenchmarkImport(b *testing.B) {
	for _, mebibytes := range []int{128, 1024} {
		b.Run(fmt.Sprint(mebibytes, "MiB"), func(b *testing.B) {
			heap, peak := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
			importer, err := NewImporter(b.Context(), newBench(b).js, testLog, ImportOptions{Progress: func() {
				metrics.Read(heap)
				peak = max(peak, heap[0].Value.Uint64())
			}})
			testenv.Must(b, err)
			defer importer.Close()
			in, out := io.Pipe()
			go writeArray(out, mebibytes<<20)
			testenv.Must(b, importer.Import(b.Context(), in, func(at auditlog.Place, fault error) { b.Fatal(at, fault) }))
			_, err = importer.Finish(b.Context())
			testenv.Must(b, err)
			b.SetBytes(int64(mebibytes) << 20)
			b.ReportMetric(float64(peak)/(1<<20), "live-MiB")
			b.ReportMetric(float64(importer.Tally.Added), "actors")
		})
	}
}

func writeArray(pipe *io.PipeWriter, size int) {
	out, separator, body := bufio.NewWriter(pipe), "[", `{"responseObject":{"data":"`+strings.Repeat("x", 1500)+`"},`
	for i := 0; size > 0; i++ {
		namespace := "other"
		if i%10 == 0 {
			namespace = "shop"
		}
		log := body + event(namespace, strconv.Itoa(i), time.Now())[1:]
		written, _ := fmt.Fprintf(out, `%s{"category":"kube-audit","resourceId":"prod","properties":{"log":%q}}`, separator, log)
		size, separator = size-written, ","
	}
	fmt.Fprint(out, "]")
	pipe.CloseWithError(out.Flush())
}
