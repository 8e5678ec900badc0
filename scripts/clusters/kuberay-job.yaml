# kubectl apply -f scripts/clusters/kuberay-job.yaml
#
# Needs the KubeRay operator, a volume claim `datasets`, a secret `s3-credentials`, and your own image with
# `pip install ".[cuda12,s3]" "ray[default]"`: KubeRay submits jobs through Ray's dashboard.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dataforge
spec:
  entrypoint: >-
    dataforge generate --kind eed --input /data/cityscapes --output s3://bucket/eed --address auto --device cuda
  backoffLimit: 3  # a retry resumes
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          volumes: &volumes
            - {name: datasets, persistentVolumeClaim: {claimName: datasets, readOnly: true}}
          containers:
            - &container
              name: ray
              image: your-registry/dataforge:latest
              env: [{name: RAY_worker_niceness, value: "0"}]
              envFrom: [{secretRef: {name: s3-credentials}}]
              volumeMounts: [{name: datasets, mountPath: /data}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            volumes: *volumes
            containers:
              - <<: *container
                resources:
                  limits: {cpu: "16", memory: 32Gi, nvidia.com/gpu: 1}
