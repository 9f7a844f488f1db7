"""The metrics, by family. Each is a public function and a definition that builds its formula."""
