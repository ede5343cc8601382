package pastapi

import (
	"encoding/json"
	"mime"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/decklog/decklog/internal/audit/pastapi/columns"
	"github.com/decklog/decklog/internal/core/manifest"
)

const (
	asTable    = "Table"
	asMetadata = "PartialObjectMetadata"
)

// form is the shape in which a client wants objects. It is always JSON, which every client reads.
type form struct {
	resource resource
	// as is asTable, asMetadata, or empty for whole objects. metaVersion is the apiVersion of the first two.
	as, metaVersion string

	// The rest are for tables.
	columns columns.Set
	include metav1.IncludeObjectPolicy
	now     time.Time
}

func (s *Server) formOf(r *http.Request, res resource) form {
	f := form{resource: res, include: metav1.IncludeObjectPolicy(r.URL.Query().Get("includeObject")), now: s.now}
	preferred, _, _ := strings.Cut(r.Header.Get("Accept"), ",")
	_, parameters, _ := mime.ParseMediaType(preferred) // Without parameters, whole objects are served.
	if as := strings.TrimSuffix(parameters["as"], "List"); as == asTable || as == asMetadata {
		f.as, f.metaVersion = as, metav1.GroupName+"/"+parameters["v"]
	}
	if f.as == asTable {
		f.columns = s.columnsOf(r, res)
	}
	return f
}

// columnsOf gives a custom kind the columns of its definition, if the log has that and the login may read it.
func (s *Server) columnsOf(r *http.Request, res resource) columns.Set {
	if !res.Custom {
		return columns.BuiltIn(res.Kind)
	}
	var definition []byte
	definitions, _ := s.resource(crds)
	if st, err := s.state(r.Context(), definitions, "", res.String()); err == nil && len(st.objects) > 0 {
		definition = st.objects[0].manifest
	}
	return columns.Custom(definition, res.Version)
}

func (f form) itemType() metav1.TypeMeta {
	if f.as == "" {
		return metav1.TypeMeta{APIVersion: f.resource.apiVersion(), Kind: f.resource.KindName}
	}
	return metav1.TypeMeta{APIVersion: f.metaVersion, Kind: f.as}
}

// one returns what a get, or an event of a watch, holds.
func (f form) one(o object) any {
	switch f.as {
	case asTable:
		return f.table([]object{o}, metav1.ListMeta{ResourceVersion: manifest.Text(o.manifest, "metadata", "resourceVersion")})
	case asMetadata:
		return f.metadata(o)
	}
	return f.whole(o)
}

func (f form) whole(o object) json.RawMessage {
	if f.resource.Kind == groupEvents {
		return asGroupEvent(o.manifest)
	}
	return o.manifest
}

func (f form) list(objects []object, meta metav1.ListMeta) any {
	if f.as == asTable {
		return f.table(objects, meta)
	}
	list := struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []any           `json:"items"`
	}{f.itemType(), meta, make([]any, len(objects))}
	list.Kind += "List"
	for i, o := range objects {
		list.Items[i] = f.one(o)
	}
	return list
}

func (f form) metadata(o object) any {
	return struct {
		metav1.TypeMeta
		Metadata json.RawMessage `json:"metadata"`
	}{metav1.TypeMeta{APIVersion: f.metaVersion, Kind: asMetadata}, manifest.Field(o.manifest, "metadata")}
}

func (f form) table(objects []object, meta metav1.ListMeta) any {
	type row struct {
		Cells  []any `json:"cells"`
		Object any   `json:"object"`
	}
	rows := make([]row, len(objects))
	for i, o := range objects {
		rows[i].Cells = f.columns.Cells(o.manifest, f.now)
		switch f.include {
		case metav1.IncludeNone:
		case metav1.IncludeObject:
			rows[i].Object = f.whole(o)
		default:
			rows[i].Object = f.metadata(o)
		}
	}
	return struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta                `json:"metadata"`
		Columns  []metav1.TableColumnDefinition `json:"columnDefinitions"`
		Rows     []row                          `json:"rows"`
	}{f.itemType(), meta, f.columns.Definitions, rows}
}
