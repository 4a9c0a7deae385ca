# A made-up API with one of each thing that the importer must understand.
openapi: 3.1.0
info: { title: Shop, version: "1" }
servers: [{ url: "https://shop.example/v2" }]
paths:
  /shops/{shop}/products:
    parameters: [&shop { name: shop, in: path, required: true, schema: { type: string } }]
    get:
      operationId: listProducts
      tags: [products]
      parameters:
        - { name: cursor, in: query, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, maximum: 2 } }
        - { name: q, in: query, schema: { type: string } }
        - { name: tags, in: query, explode: false, schema: { type: array, items: { type: string } } }
      responses:
        200:
          content:
            application/json:
              schema:
                properties:
                  data: { type: array, items: { $ref: "#/components/schemas/Product" } }
                  next_cursor: { type: [string, "null"] }
    post:
      operationId: createProduct
      summary: Add a product
      tags: [products]
      requestBody:
        content:
          application/json:
            schema: { allOf: [{ $ref: "#/components/schemas/Product" }, { required: [title] }] }
      responses: { 201: { $ref: "#/components/responses/Product" } }
  /shops/{shop}/products/{productId}:
    parameters: [*shop, &product { name: productId, in: path, required: true, schema: { type: integer } }]
    get:
      operationId: getProduct
      tags: [products]
      responses: { 200: { $ref: "#/components/responses/Product" } }
    patch:
      operationId: updateProduct
      tags: [products]
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Product"
                - properties: { notify: { type: boolean } }
      responses: { 200: { $ref: "#/components/responses/Product" } }
    delete:
      operationId: deleteProduct
      tags: [products]
      responses: { 204: { description: Gone } }
  /shops/{shop}/products/{productId}/archive:
    parameters: [*shop, *product]
    post:
      operationId: archiveProduct
      responses: { 204: { description: Done } }
  /shops/{shop}/products/{productId}/photo:
    parameters: [*shop, *product]
    post:
      operationId: uploadPhoto
      requestBody:
        content:
          multipart/form-data:
            schema:
              required: [file]
              properties: { file: { type: string, format: binary }, caption: { type: string } }
      responses: { 204: { description: Done } }
  /shops/{shop}/staff:
    parameters: [*shop]
    get:
      operationId: listStaff
      responses:
        200:
          content:
            application/json:
              schema: { type: array, items: { properties: { id: { type: integer }, login: { type: string } } } }
  /shops/{shop}/staff/{username}:
    parameters: [*shop]
    put: { operationId: addStaff, responses: { 204: { description: Done } } }
    delete: { operationId: removeStaff, responses: { 204: { description: Done } } }
  /shops/{shop}/staff/all:
    parameters: [*shop]
    delete: { operationId: removeAllStaff, responses: { 204: { description: Done } } }
  /shops/{shop}/inbox:
    parameters: [*shop]
    get:
      operationId: getInbox
      responses:
        200: { content: { application/json: { schema: { properties: { unread: { type: integer } } } } } }
    put: { operationId: markInboxRead, responses: { 204: { description: Done } } }
  /customers/{customer}:
    get:
      operationId: getCustomer
      responses:
        200:
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: "#/components/schemas/Customer"
                  - properties: { id: { type: string }, deleted: { type: boolean } }
    post:
      operationId: updateCustomer
      requestBody:
        content:
          application/x-www-form-urlencoded: { schema: { $ref: "#/components/schemas/Customer" } }
      responses: { 200: { description: Done } }
    delete: { operationId: deleteCustomer, responses: { 200: { description: Done } } }
  /hooks:
    post:
      operationId: createHook
      requestBody:
        content:
          application/json:
            schema:
              required: [target]
              properties:
                target: { type: string, format: uri }
                signing_key: { type: string }
                active: { type: boolean }
      responses: { 202: { description: Taken } }
  /jobs/{name}:cancel:
    post: { operationId: cancelJob, responses: { 200: { description: Done } } }
  /ping:
    post: { responses: { 200: { description: Done } } }
  /imports:
    post:
      operationId: startImport
      requestBody: { $ref: "http://127.0.0.1:1/other.yaml#/Body" }
      responses: { 200: { description: Done } }
components:
  responses:
    Product:
      content:
        application/json:
          schema:
            properties:
              success: { type: boolean }
              result: { $ref: "#/components/schemas/Product" }
  schemas:
    Product:
      properties:
        id: { type: integer, readOnly: true }
        title: { type: string, maxLength: 80, description: "What @buyers see. @max-length(9) {{ 1 }}" }
        note: { type: [string, "null"] }
        price: { type: number, minimum: 0.01, maximum: 5000 }
        sku: { type: string, pattern: "^[A-Z]{3}-[0-9]+$" }
        size: { enum: [S, M, X L] }
        availableFrom: { type: string, format: date-time }
        archived: { type: boolean, readOnly: true }
        tags: { type: array, items: { type: string } }
        attributes: { type: object, additionalProperties: { type: string } }
        variants:
          type: array
          items:
            required: [colourName]
            properties: { colourName: { type: string }, inStock: { type: integer } }
        imageUrl: { type: string }
        replaces: { $ref: "#/components/schemas/Product", readOnly: true }
    Customer:
      properties:
        id: { type: string, readOnly: true }
        name: { type: string }
        address: { properties: { city: { type: string }, line1: { type: string } } }
