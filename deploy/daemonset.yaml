# One daemon on each GPU node, whose socket pods reach through the host's /run/skud. See
# example-pod.yaml for the other side.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: skud
spec:
  selector:
    matchLabels: {app: skud}
  template:
    metadata:
      labels: {app: skud}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      nodeSelector:
        # The GPU Operator clears this label while it upgrades a node's driver, which stops the pod.
        nvidia.com/gpu.deploy.client: "true"
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        # The kubelet makes a hostPath folder root's, and fsGroup does not apply to it.
        - name: own-folders
          image: skud:0.2.0
          command: [chown, "10001:10001", /run/skud, /var/lib/skud]
          securityContext:
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: socket, mountPath: /run/skud}
            - {name: state, mountPath: /var/lib/skud}
      containers:
        - name: skud
          image: skud:0.2.0
          args: [--metrics, "0.0.0.0:9464"]
          env:
            # It sees every GPU through the runtime, and requests no nvidia.com/gpu, so the
            # scheduler still has all of them for other pods.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - name: SKUD_FLEET
              valueFrom:
                secretKeyRef: {name: skud, key: fleet, optional: true}
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          readinessProbe:
            exec:
              command: [skuctl, status, --timeout, "4"]
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [skuctl, status, --timeout, "9"]
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 10
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/skud}
            - {name: state, mountPath: /var/lib/skud}
            - {name: tmp, mountPath: /tmp}  # For the compiler of the CPU's kernels.
      volumes:
        - name: tmp
          emptyDir: {}
        - name: socket
          hostPath: {path: /run/skud, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/skud, type: DirectoryOrCreate}
