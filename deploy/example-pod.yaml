# A pod that has a GPU of its own and uses its node's daemon.
apiVersion: v1
kind: Pod
metadata:
  name: skud-example
spec:
  runtimeClassName: nvidia
  restartPolicy: Never
  securityContext:
    supplementalGroups: [10001]
  containers:
    - name: job
      image: skud:0.2.0
      command: [bash, -ec]
      args:
        # On a new node the daemon may still be starting. It numbers the GPUs otherwise than this pod.
        - |
          timeout 300 bash -c 'until skuctl status; do sleep 2; done'
          gpu=$(nvidia-smi --query-gpu=uuid --format=csv,noheader --id=0)
          skuctl tune --device "$gpu" permute bf16:8x2048x32x128 dims=0,2,1,3
      env:
        - {name: SKUD_ADDRESS, value: "unix:/run/skud/skud.sock"}
        # So that the job may load the CPU's kernels, which are native code, from the daemon's user.
        - {name: SKUD_TRUSTED_USER, value: "10001"}
      resources:
        limits: {nvidia.com/gpu: "1"}
      volumeMounts:
        # The folder, since a restart makes a new socket. Read-only, so no pod can replace it.
        - {name: skud, mountPath: /run/skud, readOnly: true}
  volumes:
    - name: skud
      hostPath: {path: /run/skud, type: DirectoryOrCreate}
