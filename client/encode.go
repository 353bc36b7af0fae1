package client

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/unloop/unloop/internal/redact"
)

// embeddable turns a model's broken JSON into a string, so that the call can still be reported.
func embeddable(value json.RawMessage) json.RawMessage {
	switch {
	case len(value) == 0:
		return nil
	case !json.Valid(value):
		return redact.Quote(string(value))
	}
	return value
}

// encode returns a value as JSON. Bytes are read as text.
func encode(value any) (json.RawMessage, error) {
	switch v := value.(type) {
	case []byte:
		return redact.Quote(string(v)), nil
	case json.RawMessage:
		value = embeddable(v)
	}
	encoded, err := jsonv2.Marshal(value, asUsual)
	if err != nil {
		// Looking at each value takes several times as long, so it waits until it is needed.
		encoded, err = jsonv2.Marshal(value, asUsual, oddValues)
	}
	if err != nil {
		return nil, err
	}
	return encoded, nil
}

var asUsual = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false))

// oddValues keeps one NaN or callback from costing the model the whole of a result.
var oddValues = jsonv2.WithMarshalers(jsonv2.MarshalToFunc(func(out *jsontext.Encoder, pointer any) error {
	v := reflect.ValueOf(pointer).Elem()
	switch {
	case v.Kind() == reflect.Func, v.Kind() == reflect.Chan:
		return out.WriteToken(jsontext.Null)
	case v.CanComplex(), v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return out.WriteToken(jsontext.String(fmt.Sprint(v)))
	}
	return errors.ErrUnsupported
}))
