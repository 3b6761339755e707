"""The questions behind commands and the web page. Answers are ready to be sent as JSON."""
