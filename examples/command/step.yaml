# Copy a file into a pod, run a command on it, and copy the result out. Run it with --shim-image.
name: count-words
job:
  image: busybox:1.37
  restricted: true
  copyIn: [{from: words.txt, to: /tmp/words.txt}]
  prepare: [[mkdir, /tmp/out]]
  command: [sh, -c, "sort -u /tmp/words.txt | tee /tmp/out/distinct.txt | wc -l"]
  copyOut: [{from: /tmp/out, to: out}]
  finally: {command: [echo, finished]}
  timeout: 5m
  cleanup: always
