package kube

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BreaksSchema reports a write that the server refused for its fields or their values.
func BreaksSchema(err error) bool {
	return is(err, func(e *Error) bool {
		return e.hasReason(metav1.StatusReasonInvalid) ||
			!e.isWebhookRefusal() && (e.says("strict decoding error") || e.says("failed to create typed patch object"))
	})
}
