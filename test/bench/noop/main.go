// Noop is the least that a validating webhook can do: it reads a review and answers it. It
// refuses only what is named "bad", which shows that it is being called.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
)

type review struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Request    *request  `json:"request,omitempty"`
	Response   *response `json:"response,omitempty"`
}

type request struct {
	UID  string `json:"uid"`
	Name string `json:"name"`
}

type response struct {
	UID     string `json:"uid"`
	Allowed bool   `json:"allowed"`
}

func answer(w http.ResponseWriter, r *http.Request) {
	var body review
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil || body.Request == nil {
		http.Error(w, "send an AdmissionReview", http.StatusBadRequest)
		return
	}
	body.Request, body.Response = nil, &response{UID: body.Request.UID, Allowed: body.Request.Name != "bad"}
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(body); err != nil {
		log.Print(err)
	}
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: noop ADDRESS CERTIFICATE KEY")
	}
	log.Fatal(http.ListenAndServeTLS(os.Args[1], os.Args[2], os.Args[3], http.HandlerFunc(answer)))
}
