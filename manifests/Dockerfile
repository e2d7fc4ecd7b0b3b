# From the repository's root: docker build -f manifests/Dockerfile -t aks-karpenter .
# No flags on FROM: `az acr build` cannot read them.
FROM node:24-alpine AS build
WORKDIR /src
COPY . .
RUN npm run build

FROM node:24-alpine
WORKDIR /app
COPY --from=build /src/package.json /src/LICENSE ./
COPY --from=build /src/dist/THIRD-PARTY-NOTICES.txt ./
COPY --from=build /src/dist/cluster ./dist/cluster
USER 65532:65532
ENTRYPOINT ["node"]
CMD ["dist/cluster/aks-karpenter-webhook.js"]
