"""The converted models make sense, so that tests which run them meet real weights and activations."""

import re

import harness


class Models(harness.Case):
    def test_smollm2_answers_in_each_type(self):
        for kind in harness.models.SMOLLM2_TYPES:
            with self.subTest(kind):
                words = [harness.ggml().program("llama-completion"), "-m", harness.smollm2(kind), "-t", 1, "-c", 256]
                words += ["-no-cnv", "--no-warmup", "--temp", 0, "-n", 4, "-p", "The capital of France is"]
                self.assertIn("France is Paris", self.execute(words).stdout)

    def test_whisper_hears_what_was_said(self):
        model, speech = harness.whisper_tiny()
        words = [harness.ggml("whisper-1.8.3").program("whisper-cli"), "-m", model, "-f", speech, "-t", 1, "-bs", 1]
        heard = self.execute([*words, "--no-timestamps", "--audio-ctx", 256]).stdout  # 5 s of its usual 30
        self.assertEqual(*(re.findall(r"\w+", text.lower()) for text in (heard, harness.models.SPEECH_TEXT)))
