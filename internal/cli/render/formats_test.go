package render

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
)

func TestCSVCellsStayText(t *testing.T) {
	long := strings.Repeat("x", 32_000)
	cells := []string{"=1+1", " +1", "-2+3", "@SUM(A1)", "＝1", "\t=1", "a\n=1", `x",=1`, "-2", "a=b", "", "-inf", long + "=1"}
	want := []string{"'=1+1", "' +1", "'-2+3", "'@SUM(A1)", "'＝1", `\t=1`, `a\n=1`, `x",=1`, "-2", "a=b", "", "'-inf",
		long + "... (shortened; -o json has all of it)"}
	var out strings.Builder
	p := Printer{Out: &out, Format: CSV}
	if err := p.csv(make([]string, len(cells)), cells); err != nil {
		t.Fatal(err)
	}
	if rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll(); err != nil || !slices.Equal(rows[1], want) {
		t.Errorf("got %q and %v, want %q", rows, err, want)
	}
}

func TestJSONPathKeepsFilesAndDigitsButNoEscapeSequence(t *testing.T) {
	got, err := applyTemplate("{.file}{.n}", []byte(`{"file":"a\tb\r\n\u001b[2J\rc\n","n":9007199254740993}`))
	if want := "a\tb\r\n\\x1b[2J\\rc\n9007199254740993"; err != nil || string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
